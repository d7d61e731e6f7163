# One broker, one worker and simulated traffic, to try oddsmith. `docker compose down` erases it all.
x-oddsmith: &oddsmith
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment:
    ODDSMITH_KAFKA_BROKER: kafka:19092
    ODDSMITH_WEB_HOST: 0.0.0.0 # inside the container; the published port is on loopback

services:
  kafka:
    image: apache/kafka:4.2.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topics:
    <<: *oddsmith
    command: [oddsmith, topics]
    depends_on:
      kafka: {condition: service_healthy}

  worker:
    <<: *oddsmith
    command: [oddsmith, run]
    ports: ["127.0.0.1:6066:6066"]
    restart: on-failure
    stop_grace_period: 2m
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/readyz')"]
      interval: 10s
      start_period: 1m
    depends_on:
      topics: {condition: service_completed_successfully}

  traffic:
    <<: *oddsmith
    command: [python, /traffic.py]
    volumes: ["./traffic.py:/traffic.py:ro"]
    depends_on:
      worker: {condition: service_healthy}
