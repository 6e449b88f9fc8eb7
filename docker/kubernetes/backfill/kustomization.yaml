apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - job.yaml

images:
  - name: pgratchet
    newName: registry.example/pgratchet
    newTag: 0.1.0
