# worker (devices, Toxiproxy, gateway) ── nginx ── server, with a master for the workers.
# See docs/how-to/run-at-scale.md.
name: chaoslab

x-service: &service
  build: .
  init: true
  working_dir: /lab
  ulimits:
    nofile: 65536

x-token: &token
  CHAOSLAB_JOIN_TOKEN: ${CHAOSLAB_JOIN_TOKEN:?set it to a secret, as from openssl rand -hex 16}

x-health: &health
  interval: 1s
  retries: 60

# Each server is open only to this network or to the host's loopback, so it asks for no credential.
services:
  server:
    <<: *service
    command: chaoslab serve --host 0.0.0.0 --port 8000 --db jobs.db --allow-anonymous
    healthcheck:
      <<: *health
      test: [CMD, curl, --silent, --noproxy, "*", "http://server:8000/"]

  nginx:
    <<: *service
    command: nginx -e stderr -p . -c docker/nginx.conf
    volumes:
      - ./docker:/lab/docker:ro
    depends_on:
      server: { condition: service_healthy }
    healthcheck:
      <<: *health
      test: [CMD, curl, --silent, --noproxy, "*", "http://nginx:8080/"]

  master:
    <<: *service
    command: >-
      chaoslab run ${SCENARIO:-docker/scenario.toml} --target docker/target.toml --allow-remote
      --workers ${WORKERS:-2} --listen 0.0.0.0:5557 --web 0.0.0.0:8089 --out runs/compose
    environment: *token
    ports:
      - 127.0.0.1:8089:8089
    volumes:
      - ./docker:/lab/docker:ro
      - ./runs:/lab/runs
    depends_on:
      nginx: { condition: service_healthy }

  worker:
    <<: *service
    command: chaoslab worker master:5557
    environment: *token
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      nginx: { condition: service_healthy }

  # The same API on another back end: `docker compose up bullmq-server`. See docs/how-to/run-the-server.md.
  bullmq-server:
    <<: *service
    profiles: [bullmq]
    command: >-
      chaoslab serve --host 0.0.0.0 --port 8001 --db data/jobs.db --ledger data/ledger.jsonl
      --workers bullmq --redis redis://redis:6379 --allow-anonymous
    ports:
      - 127.0.0.1:8001:8001
    volumes:
      - bullmq-server:/lab/data
    depends_on: [redis]

  redis:
    image: redis:7
    profiles: [bullmq]
    working_dir: /data
    command: redis-server --appendonly yes --appendfsync always
    volumes:
      - redis:/data

  temporal-server:
    <<: *service
    profiles: [temporal]
    command: >-
      chaoslab serve --host 0.0.0.0 --port 8002 --db data/jobs.db --ledger data/ledger.jsonl
      --workers temporal --temporal temporal:7233 --allow-anonymous
    ports:
      - 127.0.0.1:8002:8002
    volumes:
      - temporal-server:/lab/data
    depends_on: [temporal]

  temporal:
    image: temporalio/temporal:1.7.0
    profiles: [temporal]
    user: root # who owns a new volume
    working_dir: /data
    entrypoint: temporal
    command: server start-dev --headless --ip 0.0.0.0 --db-filename temporal.db
    volumes:
      - temporal:/data

  sqs-server:
    <<: *service
    profiles: [sqs]
    command: >-
      chaoslab serve --host 0.0.0.0 --port 8003 --db data/jobs.db --ledger data/ledger.jsonl
      --workers sqs --allow-anonymous
    environment: # ElasticMQ takes any credentials
      AWS_ENDPOINT_URL_SQS: http://elasticmq:9324
      AWS_DEFAULT_REGION: elasticmq
      AWS_ACCESS_KEY_ID: unused
      AWS_SECRET_ACCESS_KEY: unused
    ports:
      - 127.0.0.1:8003:8003
    volumes:
      - sqs-server:/lab/data
    depends_on: [elasticmq]

  elasticmq:
    build: tools/elasticmq
    profiles: [sqs]
    init: true
    command: elasticmq -Dnode-address.host=elasticmq -Drest-stats.enabled=false

volumes:
  bullmq-server:
  redis:
  sqs-server:
  temporal-server:
  temporal:
