apiVersion: v1
kind: Namespace
metadata:
  name: capi-pacer-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: capi-pacer-manager
  namespace: capi-pacer-system
