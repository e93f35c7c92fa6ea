# What pacing needs. No Secrets, and no right to create or delete any Cluster API object.
# clusterctl deletes a ClusterRole only if its name starts with the namespace's.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-pacer-system-manager
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, clusterclasses, machinedeployments]
    verbs: [get, list, watch]
  # Permits on sets and on a paced control plane's Machines, and upstream's own annotations on Machines and health checks.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinesets, machines, machinehealthchecks]
    verbs: [get, list, watch, patch]
  # Our two conditions: on a pool, and for a paced control plane on its Cluster.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments/status, clusters/status]
    verbs: [patch]
  # Control planes and templates of any provider, and Hetzner's hosts.
  - apiGroups: [controlplane.cluster.x-k8s.io, infrastructure.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [get, list, watch]
  - apiGroups: [tinkerbell.org]
    resources: [hardware]
    verbs: [get, list, watch]
  # The contract label that says which version of a provider's kind to read.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Whether our webhook is registered, and which namespaces its selector leaves out.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  - apiGroups: [capi-pacer.io]
    resources: [rolloutrecords]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: capi-pacer-system-manager
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: capi-pacer-system-manager
subjects:
  - kind: ServiceAccount
    name: capi-pacer-manager
    namespace: capi-pacer-system
