apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml

images:
  - name: pgratchet
    newName: registry.example/pgratchet
    newTag: 0.1.0

configMapGenerator:
  - name: pgratchet-service
    files:
      - service/pgratchet.toml
  - name: pgratchet-sinks
    files:
      - sinks/orders.toml

# Under a fixed name an edit reaches the running pods. A new name would restart them, and rebalance every sink.
generatorOptions:
  disableNameSuffixHash: true
