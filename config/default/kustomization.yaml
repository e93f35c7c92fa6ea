# All that a management cluster needs. Names are written in full, so each file reads as it is applied.
# `${NAME:=default}` is a clusterctl variable; see docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
  - pairs:
      cluster.x-k8s.io/provider: addon-pacer
      app.kubernetes.io/name: capi-pacer
    includeTemplates: true
resources:
  - namespace.yaml
  - crd.yaml
  - certificate.yaml
  - deployment.yaml
  - services.yaml
  - rbac.yaml
  - rbac-process.yaml
  - rbac-users.yaml
  - webhook.yaml
