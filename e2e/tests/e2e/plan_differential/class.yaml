# The variables and patches of the ClusterClass.
variables:
  - {name: image, required: false, schema: {openAPIV3Schema: {type: string, default: base}}}
  - {name: banner, required: false, schema: {openAPIV3Schema: {type: string}}}
  - {name: unused, required: false, schema: {openAPIV3Schema: {type: string}}}
  - name: ntp
    required: false
    schema:
      openAPIV3Schema:
        type: object
        properties: {server: {type: string}, port: {type: integer, default: 123}}
patches:
  - name: image
    definitions:
      - selector:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
          kind: Metal3MachineTemplate
          matchResources: {machineDeploymentClass: {names: [b*]}}
        jsonPatches:
          - op: replace
            path: /spec/template/spec/image/url
            valueFrom: {template: '{{ .image }}-{{ .builtin.machineDeployment.version | trimPrefix "v" }}'}
  - name: banner
    enabledIf: '{{ if .banner }}true{{ end }}'
    definitions:
      - selector:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
          kind: KubeadmConfigTemplate
          matchResources: {machineDeploymentClass: {names: [small]}}
        jsonPatches:
          - {op: add, path: /spec/template/spec/preKubeadmCommands/-, valueFrom: {variable: banner}}
  - name: ntp
    enabledIf: '{{ not (empty .ntp) }}'
    definitions:
      - selector:
          apiVersion: controlplane.cluster.x-k8s.io/v1beta2
          kind: KubeadmControlPlaneTemplate
          matchResources: {controlPlane: true}
        jsonPatches:
          - op: add
            path: /spec/template/spec/kubeadmConfigSpec/ntp
            valueFrom:
              template: |
                servers:
                {{- with .ntp }}
                - {{ printf "%s:%v" .server .port | quote }}
                {{- end }}
