# The match conditions say `concerns` of core/src/admission.rs in CEL; a test holds the two together.
# A write that they do not match never reaches us, so it works while we are down.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: capi-pacer
  annotations:
    cert-manager.io/inject-ca-from: capi-pacer-system/capi-pacer-webhook
webhooks:
  - name: machineset.capi-pacer.io
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: capi-pacer-system
        name: capi-pacer-webhook
        path: /mutate-machineset
    failurePolicy: Fail
    matchPolicy: Equivalent
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        operations: [CREATE, UPDATE]
        resources: [machinesets]
    matchConditions:
      - name: enabled
        expression: >-
          object.metadata.?annotations[?'capi-pacer.io/enabled'].orValue('false').trim().lowerAscii() != 'false'
      # Clamping a restore or a move would delete every Machine of the set.
      - name: watched-writer
        expression: >-
          oldObject == null
          ? request.options.?fieldManager.orValue('') == 'capi-machinedeployment'
          : request.options.?fieldManager.orValue('') != 'capi-pacer' && !has(object.metadata.deletionTimestamp)
      # `[x].exists(name, ...)` is how CEL names a value.
      - name: begins-steps-or-withdraws
        expression: >-
          [object.metadata.?annotations.orValue({})].exists(new,
          [oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})].exists(old,
          [oldObject == null ? 0 : oldObject.spec.?replicas.orValue(0)].exists(have,
          [object.spec.?replicas.orValue(have)].exists(want,
          [new[?'machinedeployment.clusters.x-k8s.io/desired-replicas'].orValue('')].exists(desired,
          [old[?'capi-pacer.io/wanted'].orValue('')].exists(wanted,
          new[?'machinedeployment.clusters.x-k8s.io/revision'].orValue('1')
          != old[?'machinedeployment.clusters.x-k8s.io/revision'].orValue('1')
          || want < have && desired.matches('^[0-9]{1,9}$') && want < int(desired)
          || want < have && 'capi-pacer.io/guarded' in old
          || want > have && 'capi-pacer.io/rollout' in old
          || wanted.matches('^[0-9]{1,9}( by patch)?$') && (want != have
          || !wanted.endsWith(' by patch') && request.options.?fieldManager.orValue('') == 'capi-machinedeployment')
          ))))))
  # `needs_us` of core/src/admission/control_plane.rs. No other deletion waits while we are down.
  - name: control-plane-rollout.capi-pacer.io
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: capi-pacer-system
        name: capi-pacer-webhook
        path: /admit-machine
    failurePolicy: Fail
    matchPolicy: Equivalent
    sideEffects: None
    timeoutSeconds: 10
    rules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        operations: [DELETE]
        resources: [machines]
    matchConditions:
      - name: guarded-outdated-and-well
        expression: >-
          'capi-pacer.io/guarded' in oldObject.metadata.?annotations.orValue({})
          && !has(oldObject.metadata.deletionTimestamp)
          && !oldObject.?status.?conditions.orValue([]).exists(condition,
          condition.type == 'UpToDate' && condition.status == 'True'
          || condition.type == 'OwnerRemediated' && condition.status == 'False')
          && !oldObject.?status.?deprecated.?v1beta1.?conditions.orValue([]).exists(condition,
          condition.type == 'OwnerRemediated' && condition.status == 'False')
      # A service account that may write the control plane's status is taken for its controller.
      - name: by-its-controller
        expression: >-
          request.userInfo.username.startsWith('system:serviceaccount:')
          && !request.userInfo.username.matches(':kube-system:(generic-garbage-collector|namespace-controller)$')
          && oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
          owner.apiVersion.startsWith('controlplane.cluster.x-k8s.io/')
          && authorizer.group('controlplane.cluster.x-k8s.io').resource(owner.kind.lowerAscii() + 's')
          .subresource('status').namespace(request.namespace).check('patch').allowed())
  # A refill looks like a surge, and a resize like a rollout, until Machines are counted. Both must pass while we are down.
  - name: control-plane-size.capi-pacer.io
    admissionReviewVersions: [v1]
    clientConfig:
      service:
        namespace: capi-pacer-system
        name: capi-pacer-webhook
        path: /admit-machine
    failurePolicy: Ignore
    matchPolicy: Equivalent
    sideEffects: None
    timeoutSeconds: 10
    objectSelector:
      matchExpressions:
        - {key: cluster.x-k8s.io/control-plane, operator: Exists}
    rules:
      - apiGroups: [cluster.x-k8s.io]
        apiVersions: [v1beta2]
        operations: [CREATE, DELETE]
        resources: [machines]
    matchConditions:
      - name: by-its-controller
        expression: >-
          request.userInfo.username.startsWith('system:serviceaccount:')
          && !request.userInfo.username.matches(':kube-system:(generic-garbage-collector|namespace-controller)$')
          && (oldObject == null ? object : oldObject).metadata.?ownerReferences.orValue([]).exists(owner,
          owner.apiVersion.startsWith('controlplane.cluster.x-k8s.io/')
          && authorizer.group('controlplane.cluster.x-k8s.io').resource(owner.kind.lowerAscii() + 's')
          .subresource('status').namespace(request.namespace).check('patch').allowed())
