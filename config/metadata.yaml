# For clusterctl: every release series, with the Cluster API contract that it speaks.
apiVersion: clusterctl.cluster.x-k8s.io/v1alpha3
kind: Metadata
releaseSeries:
  - {major: 0, minor: 1, contract: v1beta2}
  - {major: 0, minor: 2, contract: v1beta2}
