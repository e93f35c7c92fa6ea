# The webhook's serving certificate. cert-manager renews it, and the manager reloads it without a restart.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: capi-pacer-selfsigned
  namespace: capi-pacer-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: capi-pacer-webhook
  namespace: capi-pacer-system
spec:
  secretName: capi-pacer-webhook-cert
  issuerRef:
    kind: Issuer
    name: capi-pacer-selfsigned
  dnsNames:
    - capi-pacer-webhook.capi-pacer-system.svc
    - capi-pacer-webhook.capi-pacer-system.svc.cluster.local
  subject:
    organizations:
      - capi-pacer
  privateKey:
    # The API server learns of a renewal up to a minute before the kubelet shows it to the manager.
    # With the key unchanged, the renewed certificate vouches for the one that is still being served.
    rotationPolicy: Never
