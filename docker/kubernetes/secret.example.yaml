# Fill in a copy outside the repository. It is not in the kustomization, which would overwrite the real one.
apiVersion: v1
kind: Secret
metadata:
  name: pgratchet
stringData:
  KAFKA_BOOTSTRAP_SERVERS: kafka.example:9092
  DATABASE_URL: postgres://pgratchet:PASSWORD@db.example/shop?sslmode=verify-full
