apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: c}
spec:
  controlPlaneRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta1, kind: KubeadmControlPlane, name: cp}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata: {name: cp}
spec:
  replicas: 1
  version: 1.33.1
  kubeadmConfigSpec: {clusterConfiguration: {apiServer: {extraArgs: {v: "2"}}}}
  machineTemplate:
    nodeDrainTimeout: 5m
    infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, name: t}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: p, annotations: {capi-pacer.io/enabled: "true", capi-pacer.io/canary: "1"}}
spec:
  clusterName: c
  replicas: 2
  strategy: {rollingUpdate: {maxSurge: 1, deletePolicy: Oldest}}
  template:
    spec:
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: Metal3MachineTemplate, name: t}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: p, annotations: {capi-pacer.io/canary: null}}
spec: {rolloutAfter: "2027-03-01T21:00:00Z", template: {spec: {failureDomain: b}}}
