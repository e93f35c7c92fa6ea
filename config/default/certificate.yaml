# The webhook's serving certificate. cert-manager renews it, and the manager reloads it without a restart.
#
# The API server learns of a renewal up to a minute before the kubelet shows it to the manager. A self-signed
# certificate would fail calls in between, so a long-lived authority signs both the old one and the new.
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
  name: capi-pacer-authority
  namespace: capi-pacer-system
spec:
  secretName: capi-pacer-authority
  issuerRef:
    kind: Issuer
    name: capi-pacer-selfsigned
  isCA: true
  commonName: capi-pacer
  duration: 87600h
  privateKey:
    rotationPolicy: Never
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: capi-pacer-authority
  namespace: capi-pacer-system
spec:
  ca:
    secretName: capi-pacer-authority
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
    name: capi-pacer-authority
  dnsNames:
    - capi-pacer-webhook.capi-pacer-system.svc
    - capi-pacer-webhook.capi-pacer-system.svc.cluster.local
