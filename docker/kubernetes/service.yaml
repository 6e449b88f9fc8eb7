apiVersion: v1
kind: Service
metadata:
  name: pgratchet
  labels:
    app.kubernetes.io/name: pgratchet
spec:
  # Each replica has its own metrics, so the name resolves to all of them.
  clusterIP: None
  # A replica that is still waiting for Postgres is worth scraping too.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: pgratchet
  ports:
    - name: http
      port: 9464
      targetPort: http
