# Prometheus alerts. Each `runbook` is a path in capi-pacer's repository.
groups:
  - name: capi-pacer
    rules:
      # `max by` drops the replica's labels, so that a change of leader does not restart an alert.
      - alert: CapiPacerRolloutStalled
        expr: max by (namespace, cluster, pool) (capi_pacer_pool_stalled) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The rollout of {{ $labels.namespace }}/{{ $labels.pool }} is past its deadline.
          description: "For the Machine or the gate, run: capi-pacer status {{ $labels.pool }} -n {{ $labels.namespace }}"
          runbook: docs/runbooks/stalled-rollout.md

      - alert: CapiPacerHalted
        expr: max by (namespace, cluster, pool) (capi_pacer_pool_held_seconds{reason="Halted"})
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The rollout of {{ $labels.namespace }}/{{ $labels.pool }} has halted, because its Machines fail.
          description: "For the image or the host, run: capi-pacer status {{ $labels.pool }} -n {{ $labels.namespace }}"
          runbook: docs/failing-rollouts.md

      # The ranges of these three bridge a change of leader, which would start their time anew.
      - alert: CapiPacerApprovalDue
        expr: max by (namespace, cluster, pool) (max_over_time(capi_pacer_pool_awaiting_approval[5m]))
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The rollout of {{ $labels.namespace }}/{{ $labels.pool }} awaits approval.
          description: "For the canaries, run: capi-pacer status {{ $labels.pool }} -n {{ $labels.namespace }}"
          runbook: docs/controls.md

      - alert: CapiPacerHoldForgotten
        expr: max by (namespace, cluster, pool) (max_over_time(capi_pacer_pool_holds[1h]))
        for: 14d
        labels:
          severity: warning
        annotations:
          summary: The pool {{ $labels.namespace }}/{{ $labels.pool }} has had a hold for two weeks.
          description: "For whose it is, run: capi-pacer status {{ $labels.pool }} -n {{ $labels.namespace }}"
          runbook: docs/held-pools.md

      - alert: CapiPacerRolloutForgotten
        expr: max by (namespace, cluster, pool) (max_over_time(capi_pacer_pool_rolling[1h])) == 1
        for: 14d
        labels:
          severity: warning
        annotations:
          summary: The rollout of {{ $labels.namespace }}/{{ $labels.pool }} has been pending or under way for two weeks.
          description: "For what it waits for, run: capi-pacer status {{ $labels.pool }} -n {{ $labels.namespace }}"
          runbook: docs/held-pools.md

      - alert: CapiPacerInvalidSetting
        expr: max by (namespace, cluster, pool) (capi_pacer_pool_held_seconds{reason="InvalidSetting"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A setting of {{ $labels.namespace }}/{{ $labels.pool }} cannot be read, so it cannot roll.
          description: "For the setting, run: capi-pacer status {{ $labels.pool }} -n {{ $labels.namespace }}"
          runbook: docs/runbooks/stalled-rollout.md

      - alert: CapiPacerNotEnforced
        expr: count by (namespace) (capi_pacer_pool_held_seconds{reason="NotEnforced"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: In {{ $labels.namespace }}, Cluster API's writes do not pass through capi-pacer, so no hold or gate protects a server.
          description: "For the cause, run: capi-pacer status -n {{ $labels.namespace }}"
          runbook: docs/failures.md

      - alert: CapiPacerCannotAct
        expr: max by (namespace, cluster, pool) (capi_pacer_pool_held_seconds{reason=~"CannotRead|CannotWrite"})
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The manager cannot read or write what the rollout of {{ $labels.namespace }}/{{ $labels.pool }} needs.
          description: "For the object, run: capi-pacer status {{ $labels.pool }} -n {{ $labels.namespace }}"
          runbook: docs/failures.md

      - alert: CapiPacerAskUnanswered
        expr: max by (namespace, cluster, pool) (capi_pacer_pool_unanswered_seconds) > 900
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pool }} has waited 15 minutes for a step, and shows no reason."
          description: Cluster API is down or far behind, or the manager cannot write. See the logs of both.
          runbook: docs/failures.md

      - alert: CapiPacerNoLeader
        expr: absent(capi_pacer_leader == 1)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No capi-pacer manager leads, or none is scraped.
          description: Paced rollouts wait, and a timed forgive is neither begun nor ended.
          runbook: docs/failures.md

      # The API server's own count: a call that fails never reaches us. The range is longer than
      # Cluster API's longest back-off, 1,000 s.
      - alert: CapiPacerWebhookFailing
        expr: |
          sum(increase(apiserver_admission_webhook_rejection_count{
            name="machineset.capi-pacer.io", error_type="calling_webhook_error"
          }[20m])) > 0
        for: 25m
        labels:
          severity: warning
        annotations:
          summary: The API server keeps failing to call capi-pacer's webhook.
          description: Paced pools can neither start nor continue a rollout.
          runbook: docs/failures.md
