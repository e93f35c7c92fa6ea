apiVersion: v1
kind: Service
metadata:
  name: capi-pacer-webhook
  namespace: capi-pacer-system
spec:
  selector:
    app.kubernetes.io/name: capi-pacer
  ports:
    - name: webhook
      port: 443
      targetPort: webhook-server
---
apiVersion: v1
kind: Service
metadata:
  name: capi-pacer-metrics
  namespace: capi-pacer-system
  labels:
    app.kubernetes.io/component: metrics
spec:
  selector:
    app.kubernetes.io/name: capi-pacer
  ports:
    - name: metrics
      port: 8443
      targetPort: metrics
