# The policy of backstop.rs, which adds the owner and the match conditions.
#
# It sees a request after the webhook has, so it looks for the webhook's traces: a rollout that begins is
# stamped, a step uses up its permit, and a resize withdraws the ask.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: capi-pacer-backstop
spec:
  failurePolicy: Fail
  # Not the inventory entry itself: after a restart, the API server denies every write until it has
  # discovered a custom kind. Nor a ConfigMap, whose deletion it can fail to notice.
  paramKind:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
  matchConstraints:
    resourceRules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        resources: [machinesets]
        operations: [CREATE, UPDATE]
  variables:
    - name: before
      expression: "oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})"
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: decided
      expression: >-
        ['capi-pacer.io/rollout', 'capi-pacer.io/wanted', 'capi-pacer.io/permit'].exists(mark,
          variables.before[?mark] != variables.after[?mark])
    - name: begins
      expression: >-
        variables.before[?'machinedeployment.clusters.x-k8s.io/revision'] !=
        variables.after[?'machinedeployment.clusters.x-k8s.io/revision']
    - name: growth
      expression: "object.spec.?replicas.orValue(0) - (oldObject == null ? 0 : oldObject.spec.?replicas.orValue(0))"
    - name: acknowledged
      expression: >-
        size(variables.after[?'in-place-updates.internal.cluster.x-k8s.io/acknowledged-move'].orValue('').split(',')
          .filter(name, name != '' && !(name in
            variables.before[?'in-place-updates.internal.cluster.x-k8s.io/acknowledged-move'].orValue('').split(','))))
  validations:
    - expression: >-
        variables.decided ||
        (!variables.begins && 0 <= variables.growth && variables.growth <= variables.acknowledged)
      message: this pool is paced, and the capi-pacer webhook is not registered, as happens briefly during an upgrade
