# The pages and the API, a worker, the metrics service and PostgreSQL: see docs/deployment.md.
name: evalsite

x-evalsite: &evalsite
  build: .
  restart: unless-stopped
  init: true
  # Longer than EVALSITE_WORKER_GRACE, so that calls under way are stored.
  stop_grace_period: 40s

x-with-state: &with-state
  <<: *evalsite
  env_file: .env
  environment:
    EVALSITE_DATABASE_URL: postgres://evalsite:${POSTGRES_PASSWORD:?set it in .env}@postgres/evalsite
    EVALSITE_METRICS_URL: http://metrics:5000
  # Uploaded files, and the keys that are made on first start.
  volumes: [data:/data]
  depends_on:
    postgres: {condition: service_healthy}

services:
  web:
    <<: *with-state
    command: [serve, --no-worker]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as u; u.urlopen('http://127.0.0.1:8080/api/v1/health/ready')
      interval: 15s
      start_period: 60s

  worker:
    <<: *with-state
    command: [worker]

  metrics:
    <<: *evalsite
    command: [metrics-service, --host, 0.0.0.0]
    environment:
      EVALSITE_METRICS_TOKEN: ${EVALSITE_METRICS_TOKEN:?set it in .env}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: evalsite
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, evalsite]
      interval: 5s

volumes:
  data:
  postgres:
