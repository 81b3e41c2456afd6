FROM apache/airflow:3.4.1-python3.14

# With "cluster,s3,spark" it has Java too.
ARG EXTRAS=cluster,s3

USER root
RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 \
        $(case "$EXTRAS" in *spark*) echo openjdk-17-jre-headless ;; esac) \
    && rm -rf /var/lib/apt/lists/*
USER airflow

COPY --chown=airflow:0 . /tmp/touchline
RUN pip install --no-cache-dir --constraint /tmp/touchline/requirements.txt "/tmp/touchline[$EXTRAS]" \
    && cp /tmp/touchline/dags/*.py /opt/airflow/dags/ \
    && rm -r /tmp/touchline

# Compose runs it as another user, who cannot write compiled kernels beside the package.
ENV NUMBA_CACHE_DIR=/tmp/numba
