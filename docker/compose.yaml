# A playground: docker compose -f docker/compose.yaml up --build
# Its passwords are public, so every port is published on loopback only.
name: pgratchet

services:
  kafka:
    image: &kafka-image apache/kafka:4.2.2
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INSIDE://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INSIDE://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      retries: 12

  topic:
    image: *kafka-image
    entrypoint: /opt/kafka/bin/kafka-topics.sh
    command: >-
      --bootstrap-server kafka:19092 --create --if-not-exists --topic orders --partitions 4
      --config message.timestamp.type=LogAppendTime
    depends_on:
      kafka: { condition: service_healthy }

  orders:
    image: *kafka-image
    init: true
    entrypoint: [sh, -c]
    command:
      - >-
        sh /orders.sh | /opt/kafka/bin/kafka-console-producer.sh --bootstrap-server kafka:19092 --topic orders
        --timeout 5 --reader-property parse.key=true --reader-property 'key.separator=|'
    volumes: ["./compose/orders.sh:/orders.sh:ro"]
    depends_on:
      topic: { condition: service_completed_successfully }

  postgres:
    image: postgres:17
    ports: ["127.0.0.1:${POSTGRES_PORT:-5432}:5432"]
    environment:
      POSTGRES_USER: shop
      POSTGRES_PASSWORD: shop
    volumes: ["./compose/orders.sql:/docker-entrypoint-initdb.d/orders.sql:ro"]
    healthcheck:
      # Over TCP, since the server that runs orders.sql listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, shop]
      interval: 2s
      retries: 30

  pgratchet:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    ports: ["127.0.0.1:9464:9464"]
    environment:
      KAFKA_BOOTSTRAP_SERVERS: kafka:19092
      DATABASE_URL: postgres://shop:shop@postgres/shop
      PGRATCHET_LOG_FORMAT: text
    volumes: ["./compose/config:/etc/pgratchet:ro"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    depends_on:
      topic: { condition: service_completed_successfully }
      postgres: { condition: service_healthy }

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/pgratchet.json
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]
