# For people and pipelines. Bound to nobody: see docs/install.md.
# All that status, wait, plan and history read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-pacer-system-viewer
rules:
  - apiGroups: [cluster.x-k8s.io, controlplane.cluster.x-k8s.io, infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get, list, watch]
  # Not the configs made from them, which may hold join tokens.
  - apiGroups: [bootstrap.cluster.x-k8s.io]
    resources: [kubeadmconfigtemplates, rke2configtemplates, kthreesconfigtemplates, talosconfigtemplates, k0sworkerconfigtemplates]
    verbs: [get, list, watch]
  - apiGroups: [metal3.io, tinkerbell.org, capi-pacer.io]
    resources: [baremetalhosts, hardware, rolloutrecords]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [capi-pacer]
    verbs: [get, list]
---
# What approve, resume, hold, release and keep write. Bind it beside the viewer's.
# RBAC cannot limit a patch to annotations, so whoever has it can also edit these objects' specs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: capi-pacer-system-approver
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters, machinedeployments, machines]
    verbs: [patch]
