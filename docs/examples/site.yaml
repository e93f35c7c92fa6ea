# A site of 20 hosts with none to spare, cut down to the fields that a forecast reads.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: paris
  namespace: prod
  annotations:
    capi-pacer.io/max-unavailable: "2"
spec:
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: paris-cp
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: paris-cp
  namespace: prod
spec:
  replicas: 3
  version: v1.33.1
  rollout:
    strategy:
      rollingUpdate: {maxSurge: 0}
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: Metal3MachineTemplate
        name: control-v1
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ingress
  namespace: prod
  annotations:
    capi-pacer.io/enabled: "true"
    capi-pacer.io/order: "1"
spec:
  clusterName: paris
  replicas: 3
  rollout:
    strategy:
      rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      version: v1.33.1
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: Metal3MachineTemplate
        name: ingress-v1
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: workers
  namespace: prod
  annotations:
    capi-pacer.io/enabled: "true"
    capi-pacer.io/order: "1"
    capi-pacer.io/canary: "1"
spec:
  clusterName: paris
  replicas: 10
  rollout:
    strategy:
      rollingUpdate: {maxSurge: 0, maxUnavailable: 2}
  template:
    spec:
      version: v1.33.1
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: Metal3MachineTemplate
        name: workers-v1
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: storage
  namespace: prod
  annotations:
    capi-pacer.io/enabled: "true"
    capi-pacer.io/order: "2"
    capi-pacer.io/soak: "20m"
spec:
  clusterName: paris
  replicas: 4
  rollout:
    strategy:
      rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    spec:
      version: v1.33.1
      bootstrap:
        dataSecretName: join
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: Metal3MachineTemplate
        name: storage-v1
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata:
  name: control-v1
  namespace: prod
spec:
  template:
    spec:
      hostSelector:
        matchLabels: {role: control}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata:
  name: ingress-v1
  namespace: prod
spec:
  template:
    spec:
      hostSelector:
        matchLabels: {role: compute}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata:
  name: workers-v1
  namespace: prod
spec:
  template:
    spec:
      hostSelector:
        matchLabels: {role: compute}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata:
  name: storage-v1
  namespace: prod
spec:
  template:
    spec:
      hostSelector:
        matchLabels: {role: storage}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: control-01, labels: {role: control}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: control-02, labels: {role: control}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: control-03, labels: {role: control}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-01, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-02, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-03, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-04, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-05, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-06, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-07, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-08, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-09, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-10, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-11, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-12, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: compute-13, labels: {role: compute}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: storage-01, labels: {role: storage}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: storage-02, labels: {role: storage}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: storage-03, labels: {role: storage}}}
  - {apiVersion: metal3.io/v1alpha1, kind: BareMetalHost, metadata: {name: storage-04, labels: {role: storage}}}
