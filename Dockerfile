# One image for every service in docker-compose.yml.
FROM golang:1.24-bookworm AS toxiproxy
RUN CGO_ENABLED=0 go install "-ldflags=-X github.com/Shopify/toxiproxy/v2.Version=2.11.0" \
    github.com/Shopify/toxiproxy/v2/cmd/server@v2.11.0

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl nginx \
    && rm -rf /var/lib/apt/lists/*
COPY --from=toxiproxy /go/bin/server /usr/local/bin/toxiproxy-server
COPY pyproject.toml constraints.txt README.md /source/
COPY clients /source/clients
COPY guest /source/guest
COPY lab /source/lab
COPY reports /source/reports
COPY scenarios /source/scenarios
COPY server /source/server
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source[bullmq,sqs,temporal]"
WORKDIR /lab
