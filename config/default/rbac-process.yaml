# What the process needs for itself: its Lease, the upgrade backstop, and checking who reads its metrics.
# clusterctl deletes a ClusterRole or its binding only if the name starts with the namespace's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: capi-pacer-process
  namespace: capi-pacer-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  # The owners of the backstop's objects. In a Role, `namespaces` reaches this Namespace alone.
  - apiGroups: [clusterctl.cluster.x-k8s.io]
    resources: [providers]
    resourceNames: [addon-pacer]
    verbs: [get]
  - apiGroups: [operator.cluster.x-k8s.io]
    resources: [addonproviders]
    resourceNames: [pacer]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  # The backstop's switch: a Role with no rules.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: [capi-pacer-backstop]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: capi-pacer-process
  namespace: capi-pacer-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: capi-pacer-process
subjects:
  - kind: ServiceAccount
    name: capi-pacer-manager
    namespace: capi-pacer-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-pacer-system-process
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    resourceNames: [capi-pacer-backstop, capi-pacer-backstop-control-plane]
    verbs: [create, patch]
  # The API server asks whether a policy's author may get the Role named "*". RBAC takes names literally,
  # so this opens no real Role to us.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [roles]
    resourceNames: ["*"]
    verbs: [get]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capi-pacer-system-process
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capi-pacer-system-process
subjects:
  - kind: ServiceAccount
    name: capi-pacer-manager
    namespace: capi-pacer-system
---
# Bound to nobody: bind it to the account that scrapes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-pacer-system-metrics-reader
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
