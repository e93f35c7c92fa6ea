# A new Kubernetes minor for all of site.yaml. What is left out stays as it is.
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: paris-cp
spec:
  version: v1.34.1
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: ingress
spec:
  template:
    spec:
      version: v1.34.1
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: workers
spec:
  template:
    spec:
      version: v1.34.1
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: storage
spec:
  template:
    spec:
      version: v1.34.1
