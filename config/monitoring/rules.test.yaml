# Run by hack/test, with `promtool test rules`.
rule_files: [rules.yaml]
tests:
  - name: a stall is reported once, through a change of leader
    interval: 1m
    input_series:
      - series: capi_pacer_pool_stalled{instance="a", namespace="site", cluster="prod", pool="db"}
        values: 0 1 1 1 stale
      - series: capi_pacer_pool_stalled{instance="b", namespace="site", cluster="prod", pool="db"}
        values: _ _ _ _ 1 1 1 1 0
      - series: capi_pacer_pool_stalled{instance="b", namespace="site", cluster="prod", pool="web"}
        values: 0+0x8
    alert_rule_test:
      - {alertname: CapiPacerRolloutStalled, eval_time: 5m}
      - alertname: CapiPacerRolloutStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: The rollout of site/db is past its deadline.
              description: "For the Machine or the gate, run: capi-pacer status db -n site"
              runbook: docs/runbooks/stalled-rollout.md
      - {alertname: CapiPacerRolloutStalled, eval_time: 8m}

  - name: an invalid setting is reported, and a closed window is not
    interval: 1m
    input_series:
      - series: capi_pacer_pool_held_seconds{namespace="site", cluster="prod", pool="db", reason="InvalidSetting"}
        values: 0+60x10
      - series: capi_pacer_pool_held_seconds{namespace="site", cluster="prod", pool="web", reason="OutsideWindow"}
        values: 0+60x10
    alert_rule_test:
      - {alertname: CapiPacerInvalidSetting, eval_time: 9m}
      - alertname: CapiPacerInvalidSetting
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: A setting of site/db cannot be read, so it cannot roll.
              description: "For the setting, run: capi-pacer status db -n site"
              runbook: docs/runbooks/stalled-rollout.md

  - name: a missing webhook is reported once for each namespace
    interval: 1m
    input_series:
      - series: capi_pacer_pool_held_seconds{namespace="site", cluster="prod", pool="db", reason="NotEnforced"}
        values: 0+60x2
      - series: capi_pacer_pool_held_seconds{namespace="site", cluster="prod", pool="web", reason="NotEnforced"}
        values: 0+60x2
    alert_rule_test:
      - {alertname: CapiPacerNotEnforced, eval_time: 0m}
      - alertname: CapiPacerNotEnforced
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: site}
            exp_annotations:
              summary: In site, Cluster API's writes do not pass through capi-pacer, so no hold or gate protects a server.
              description: "For the cause, run: capi-pacer status -n site"
              runbook: docs/failures.md

  - name: a failure to read that turns into one to write is one alert
    interval: 1m
    input_series:
      - series: capi_pacer_pool_held_seconds{namespace="site", cluster="prod", pool="db", reason="CannotRead"}
        values: 0+60x4 stale
      - series: capi_pacer_pool_held_seconds{namespace="site", cluster="prod", pool="db", reason="CannotWrite"}
        values: _x5 0+60x5
    alert_rule_test:
      - {alertname: CapiPacerCannotAct, eval_time: 9m}
      - alertname: CapiPacerCannotAct
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: The manager cannot read or write what the rollout of site/db needs.
              description: "For the object, run: capi-pacer status db -n site"
              runbook: docs/failures.md

  - name: an ask that stays open is reported, and a series of short ones is not
    interval: 1m
    input_series:
      - series: capi_pacer_pool_unanswered_seconds{namespace="site", cluster="prod", pool="db"}
        values: 0+60x16
      - series: capi_pacer_pool_unanswered_seconds{namespace="site", cluster="prod", pool="web"}
        values: 0+60x8 0+60x8
    alert_rule_test:
      - {alertname: CapiPacerAskUnanswered, eval_time: 15m}
      - alertname: CapiPacerAskUnanswered
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: site/db has waited 15 minutes for a step, and shows no reason.
              description: Cluster API is down or far behind, or the manager cannot write. See the logs of both.
              runbook: docs/failures.md

  - name: a follower alone is no leader, and nor is nobody
    interval: 1m
    input_series:
      - series: capi_pacer_leader{instance="a"}
        values: 1+0x9 stale
      - series: capi_pacer_leader{instance="b"}
        values: 0+0x15 stale
    alert_rule_test:
      - {alertname: CapiPacerNoLeader, eval_time: 14m}
      - alertname: CapiPacerNoLeader
        eval_time: 15m
        exp_alerts: &no_leader
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No capi-pacer manager leads, or none is scraped.
              description: Paced rollouts wait, and a timed forgive is neither begun nor ended.
              runbook: docs/failures.md
      - {alertname: CapiPacerNoLeader, eval_time: 30m, exp_alerts: *no_leader}

  - name: failures at Cluster API's longest back-off are reported
    interval: 1m
    input_series:
      - series: apiserver_admission_webhook_rejection_count{name="machineset.capi-pacer.io", error_type="calling_webhook_error"}
        values: 0 9+0x16 10+0x16 11+0x30
    alert_rule_test:
      - alertname: CapiPacerWebhookFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API server keeps failing to call capi-pacer's webhook.
              description: Paced pools can neither start nor continue a rollout.
              runbook: docs/failures.md
      - {alertname: CapiPacerWebhookFailing, eval_time: 60m}

  - name: one blip, or another's webhook, is not reported
    interval: 1m
    input_series:
      - series: apiserver_admission_webhook_rejection_count{name="machineset.capi-pacer.io", error_type="calling_webhook_error"}
        values: 0 5+0x40
      - series: apiserver_admission_webhook_rejection_count{name="other.example", error_type="calling_webhook_error"}
        values: 0+5x40
    alert_rule_test:
      - {alertname: CapiPacerWebhookFailing, eval_time: 15m}
      - {alertname: CapiPacerWebhookFailing, eval_time: 30m}

  - name: CapiPacerHalted fires after 1m, and not before
    interval: 1m
    input_series:
      - series: capi_pacer_pool_held_seconds{reason="Halted", namespace="site", cluster="prod", pool="db"}
        values: 1+0x800
    alert_rule_test:
      - {alertname: CapiPacerHalted, eval_time: 0m}
      - alertname: CapiPacerHalted
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: The rollout of site/db has halted, because its Machines fail.
              description: "For the image or the host, run: capi-pacer status db -n site"
              runbook: docs/failing-rollouts.md

  - name: CapiPacerApprovalDue fires after 1h, and not before
    interval: 1m
    input_series:
      - series: capi_pacer_pool_awaiting_approval{namespace="site", cluster="prod", pool="db"}
        values: 1+0x800
    alert_rule_test:
      - {alertname: CapiPacerApprovalDue, eval_time: 59m}
      - alertname: CapiPacerApprovalDue
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: The rollout of site/db awaits approval.
              description: "For the canaries, run: capi-pacer status db -n site"
              runbook: docs/controls.md

  - name: CapiPacerHoldForgotten fires after 14d, and not before
    interval: 30m
    input_series:
      - series: capi_pacer_pool_holds{namespace="site", cluster="prod", pool="db"}
        values: 1+0x800
    alert_rule_test:
      - {alertname: CapiPacerHoldForgotten, eval_time: 13d}
      - alertname: CapiPacerHoldForgotten
        eval_time: 14d
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: The pool site/db has had a hold for two weeks.
              description: "For whose it is, run: capi-pacer status db -n site"
              runbook: docs/held-pools.md

  - name: CapiPacerRolloutForgotten fires after 14d, and not before
    interval: 30m
    input_series:
      - series: capi_pacer_pool_rolling{namespace="site", cluster="prod", pool="db"}
        values: 1+0x800
    alert_rule_test:
      - {alertname: CapiPacerRolloutForgotten, eval_time: 13d}
      - alertname: CapiPacerRolloutForgotten
        eval_time: 14d
        exp_alerts:
          - exp_labels: {severity: warning, namespace: site, cluster: prod, pool: db}
            exp_annotations:
              summary: The rollout of site/db has been pending or under way for two weeks.
              description: "For what it waits for, run: capi-pacer status db -n site"
              runbook: docs/held-pools.md
