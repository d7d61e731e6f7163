# From the repository's root: docker build -f deploy/Dockerfile -t oddsmith:0.2.0 .
FROM python:3.11-slim-bookworm AS build
COPY . /source
ARG EXTRAS=""
RUN python -m venv /opt/oddsmith && /opt/oddsmith/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
# LightGBM needs OpenMP. Debian drops old versions, so a pinned one would break the build.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/oddsmith /opt/oddsmith

# numba keys its cache by the CPU's name and features, so both are fixed. Where every machine has AVX2,
# --build-arg CPU=x86-64-v3 lets the kernels use it.
ARG CPU=generic
ENV PATH=/opt/oddsmith/bin:$PATH \
    NUMBA_CPU_NAME=$CPU \
    NUMBA_CPU_FEATURES="" \
    MPLCONFIGDIR=/tmp/matplotlib
RUN python -c "from worker.kafka.runtime.precompile import precompile; precompile()" \
    && chmod -R a+rX /opt/oddsmith

USER 10001:10001
EXPOSE 6066
CMD ["oddsmith", "run"]
