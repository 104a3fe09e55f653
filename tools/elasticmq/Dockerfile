# ElasticMQ, for the `sqs` profile of docker-compose.yml.
FROM maven:3.9-eclipse-temurin-17
COPY pom.xml install elasticmq /source/
RUN /source/install /usr/local
ENTRYPOINT []
