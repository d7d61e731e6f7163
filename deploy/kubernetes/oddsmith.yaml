# Set the broker, and the image's name in your registry. Put a login, if there is one, in a Secret named
# oddsmith: ODDSMITH_KAFKA_USERNAME and ODDSMITH_KAFKA_PASSWORD.
apiVersion: v1
kind: ConfigMap
metadata:
  name: oddsmith
data:
  ODDSMITH_KAFKA_BROKER: kafka:9092
  ODDSMITH_WEB_HOST: 0.0.0.0
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: oddsmith
spec:
  replicas: 2
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: oddsmith
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "6066"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 120 # for the last snapshot
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: oddsmith:0.2.0
          args: [oddsmith, run]
          envFrom:
            - configMapRef: {name: oddsmith}
            - secretRef: {name: oddsmith, optional: true}
          ports:
            - {name: web, containerPort: 6066}
          startupProbe:
            httpGet: {path: /healthz, port: web}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: web}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 4 # later than the worker's own exit, which logs the cause
          readinessProbe:
            httpGet: {path: /readyz, port: web}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 256Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oddsmith
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: oddsmith
