# The log of one rollout. No decision reads it. Its spec is core/src/history/mod.rs.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutrecords.capi-pacer.io
spec:
  group: capi-pacer.io
  scope: Namespaced
  names: {kind: RolloutRecord, listKind: RolloutRecordList, plural: rolloutrecords, singular: rolloutrecord}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Cluster, type: string, jsonPath: .spec.clusterName}
        - {name: Pool, type: string, jsonPath: .spec.pool}
        - {name: Revision, type: integer, jsonPath: .spec.revision}
        - {name: Outcome, type: string, jsonPath: .spec.outcome}
        - {name: Updated, type: string, jsonPath: .spec.progress}
        - {name: Held, type: string, jsonPath: .spec.held.reason}
        - {name: Started, type: date, jsonPath: .spec.started}
        - {name: Ended, type: date, jsonPath: .spec.ended}
        - {name: Change, type: string, jsonPath: ".spec.changes[0]", priority: 1}
      schema:
        openAPIV3Schema:
          type: object
          description: One rollout of one MachineDeployment, as capi-pacer saw it. `capi-pacer history` shows it.
          properties:
            spec:
              type: object
              # One owner for the whole, so that the managed fields stay small.
              x-kubernetes-map-type: atomic
              properties:
                clusterName: {type: string}
                pool: {type: string, description: The MachineDeployment.}
                revision: {type: integer, minimum: 0}
                changes: {type: array, items: {type: string}}
                started: {type: string, format: date-time}
                ended: {type: string, format: date-time, description: "Absent while it goes on, and if no manager saw its end."}
                outcome: {type: string, enum: [Rolling, Halted, Finished, Superseded, Abandoned]}
                progress: {type: string, description: "The new Machines that serve, and the pool's replicas."}
                isFull: {type: boolean, description: More happened than a record holds.}
                secondsHeld: {type: object, additionalProperties: {type: integer}}
                held:
                  type: object
                  description: The present wait.
                  required: [reason, since]
                  properties: {reason: {type: string}, since: {type: string, format: date-time}}
                machines:
                  type: array
                  maxItems: 1000
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      isOld: {type: boolean}
                      isGone: {type: boolean}
                      node: {type: string}
                      host: {type: string}
                      domain: {type: string}
                      outcome: {type: string, enum: [Untouched, UnderWay, Serving, Failed, Removed, NotSeen]}
                      stages:
                        type: object
                        description: When each stage began, if that was seen.
                        additionalProperties: {type: string, format: date-time}
                acts:
                  type: array
                  description: Holds, releases, approvals, halts and resumes.
                  maxItems: 100
                  items:
                    type: object
                    required: [at, what, of, by, reason]
                    properties:
                      at: {type: string, format: date-time}
                      what: {type: string, enum: [Hold, Release, Approval, Halt, Resume]}
                      of: {type: string}
                      by: {type: string}
                      reason: {type: string}
