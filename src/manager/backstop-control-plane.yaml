# The same for a paced control plane. A deletion leaves no trace of the webhook, so this goes by the permit alone.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-pacer-backstop-control-plane
spec:
  failurePolicy: Fail
  paramKind:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [machines]
        operations: [DELETE]
  validations:
    - expression: oldObject.metadata.annotations[?'capi-pacer.io/permit'].orValue('').contains('"removes":true')
      message: this control plane is paced, and capi-pacer has not permitted the deletion of this Machine
