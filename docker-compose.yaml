# Airflow on Postgres and Celery, over one workspace. `make up` writes the secrets and starts it.
name: touchline

x-airflow: &airflow
  image: touchline:local
  pull_policy: never
  # Your own user, so that the workspace's files stay yours.
  user: "${AIRFLOW_UID:?run make up}:0"
  restart: unless-stopped
  volumes:
    - { type: bind, source: "${TOUCHLINE_WORKSPACE:-workspace}", target: /workspace }
    - logs:/opt/airflow/logs
  environment: &environment
    TOUCHLINE_WORKSPACE: /workspace
    AIRFLOW__CORE__EXECUTOR: CeleryExecutor
    AIRFLOW__CORE__AUTH_MANAGER: airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager
    AIRFLOW__CORE__DAGS_FOLDER: /opt/airflow/dags
    AIRFLOW__CORE__LOAD_EXAMPLES: "false"
    AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION: "false"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    # As many as the workers can take: Airflow fails a task that stays in the queue for long.
    AIRFLOW__CORE__PARALLELISM: ${TASKS:-4}
    AIRFLOW__CELERY__WORKER_CONCURRENCY: 2
    # Tasks are forked from a worker, so each is spared seconds of importing.
    AIRFLOW__CELERY__EXTRA_CELERY_CONFIG: '{"imports": ["touchline.orchestration.warm"]}'
    # A lost worker's tasks are tried again after a minute, not five.
    AIRFLOW__SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT: 60
    AIRFLOW__LOGGING__BASE_LOG_FOLDER: /opt/airflow/logs
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make up}@postgres:5432/airflow
    AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://airflow:${POSTGRES_PASSWORD:?run make up}@postgres:5432/airflow
    AIRFLOW__CELERY__BROKER_URL: redis://:${REDIS_PASSWORD:?run make up}@redis:6379/0
    AIRFLOW__CORE__FERNET_KEY: ${FERNET_KEY:?run make up}
    AIRFLOW__API__SECRET_KEY: ${API_SECRET_KEY:?run make up}
    AIRFLOW__API_AUTH__JWT_SECRET: ${JWT_SECRET:?run make up}
    # Passed on if you have them set.
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_DEFAULT_REGION:
    AWS_ENDPOINT_URL:
  depends_on:
    init: { condition: service_completed_successfully }

x-checked: &checked
  interval: 30s
  timeout: 30s
  retries: 5
  start_period: 2m

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: airflow
      POSTGRES_DB: airflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make up}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      <<: *checked
      test: pg_isready --host 127.0.0.1 --username airflow

  redis:
    image: redis:7.2
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --requirepass, "${REDIS_PASSWORD:?run make up}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run make up}
    volumes:
      - queue:/data
    healthcheck:
      <<: *checked
      test: redis-cli -p 6379 ping | grep -q PONG

  init:
    <<: *airflow
    build: .
    pull_policy: build
    restart: "no"
    environment:
      <<: *environment
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?run make up}
    command:
      - bash
      - -ec
      - |
        touchline init "$$TOUCHLINE_WORKSPACE"
        airflow db migrate
        airflow users create --username admin --password="$$ADMIN_PASSWORD" --role Admin \
          --firstname Admin --lastname User --email admin@example.com
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_healthy }

  api-server:
    <<: *airflow
    command: [api-server]
    ports:
      - 127.0.0.1:${PORT:-8080}:8080
    healthcheck:
      <<: *checked
      test: curl --fail --silent --noproxy '*' http://127.0.0.1:8080/api/v2/version

  dag-processor:
    <<: *airflow
    command: [dag-processor]
    healthcheck:
      <<: *checked
      test: airflow jobs check --job-type DagProcessorJob --local

  scheduler:
    <<: *airflow
    command: [scheduler, --skip-serve-logs]
    healthcheck:
      <<: *checked
      test: airflow jobs check --job-type SchedulerJob --local
    depends_on: &serving
      api-server: { condition: service_healthy }

  worker:
    <<: *airflow
    # The API server reads tasks' logs from their volume.
    command: [celery, worker, --skip-serve-logs]
    deploy:
      replicas: ${WORKERS:-2}
    environment:
      <<: *environment
      DUMB_INIT_SETSID: 0  # so that a stop lets running tasks finish
    stop_grace_period: 10m
    healthcheck:
      <<: *checked
      test: >-
        celery --app airflow.providers.celery.executors.celery_executor.app
        inspect ping --timeout 10 --destination "celery@$$HOSTNAME"
    depends_on: *serving

volumes:
  database:
  queue:
  logs:
