# A Cluster under a ClusterClass, cut down to the fields that a forecast reads.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: oslo, namespace: lab}
spec:
  topology:
    classRef: {name: metal}
    version: v1.33.1
    controlPlane: {replicas: 3}
    variables:
      - {name: image, value: ubuntu-a}
      - {name: ntp, value: time.example}
    workers:
      machineDeployments:
        - class: worker
          name: web
          replicas: 3
        - class: worker
          name: db
          replicas: 2
          variables:
            overrides: [{name: image, value: ubuntu-db}]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: metal, namespace: lab}
spec:
  kubernetesVersions: [v1.33.1, v1.34.1, v1.35.2, v1.36.3, v1.37.0]
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: kubeadm-v1}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: Metal3MachineTemplate, name: control-v1}
  workers:
    machineDeployments:
    - class: worker
      metadata:
        annotations: {capi-pacer.io/enabled: "true"}
      rollout:
        strategy:
          type: RollingUpdate
          rollingUpdate: {maxSurge: 0, maxUnavailable: 2}
      bootstrap:
        templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: join}
      infrastructure:
        templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: Metal3MachineTemplate, name: worker-v1}
  variables:
    - {name: image, required: true, schema: {openAPIV3Schema: {type: string, default: ubuntu}}}
    - {name: ntp, required: false, schema: {openAPIV3Schema: {type: string}}}
  patches:
    - name: image
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
            kind: Metal3MachineTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/image
              valueFrom:
                template: "url: https://images.example/{{ .image }}-{{ .builtin.machineDeployment.version }}.raw"
    - name: ntp
      enabledIf: "{{ if .ntp }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: controlplane.cluster.x-k8s.io/v1beta2
            kind: KubeadmControlPlaneTemplate
            matchResources: {controlPlane: true}
          jsonPatches:
            - op: add
              path: /spec/template/spec/kubeadmConfigSpec/ntp/servers
              valueFrom: {template: "[{{ .ntp }}]"}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata: {name: kubeadm-v1, namespace: lab}
spec:
  template:
    spec:
      kubeadmConfigSpec:
        ntp: {enabled: true}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {name: join, namespace: lab}
spec:
  template:
    spec:
      preKubeadmCommands: [swapoff -a]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata: {name: control-v1, namespace: lab}
spec:
  template:
    spec:
      hostSelector:
        matchLabels: {role: control}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: Metal3MachineTemplate
metadata: {name: worker-v1, namespace: lab}
spec:
  template:
    spec:
      hostSelector:
        matchLabels: {role: worker}
