# Prometheus rules for the job `pillard`. docs/guides/operations.md says what to do about each.
groups:
  - name: pillard
    rules:
      - alert: PillardDown
        expr: up{job="pillard"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: PillardNotReady
        expr: pillard_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks a root, a top file or a mirror."

      - alert: PillardRefusingReads
        expr: >-
          sum by (job) (rate(pillard_reads_total{outcome=~"source-unavailable|internal-error"}[5m]))
          / sum by (job) (rate(pillard_reads_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 1% of reads get a 5xx."

      - alert: PillardCutOffFromValkey
        expr: pillard_valkey_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use Valkey."

      - alert: PillardHookNotShared
        expr: pillard_unshared_hooks > 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has a push that the other replicas have not heard of."

      - alert: PillardSourceDown
        expr: pillard_source_up{kind!~"vault|postgres|http|mine"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.source }}."

      # No earlier answer is served in place of these sources, so this alert waits less than the one above.
      - alert: PillardLookupsFailing
        expr: pillard_source_up{kind=~"vault|postgres|http|mine"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses the pillars that need the {{ $labels.kind }} source {{ $labels.source }}."

      - alert: PillardPushNotFetched
        expr: pillard_source_behind == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} lacks a push to {{ $labels.source }}."

      - alert: PillardMinionsFailing
        expr: max by (job) (pillard_failing_minions) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The pillars of {{ $value }} minions do not compile."

      # The metric is already a duration, and `for` only lets a replica that has just started catch up.
      - alert: PillardMinionsBehind
        expr: max by (job) (pillard_longest_behind_seconds) > 900
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A minion has lacked its current pillar for {{ $value | humanizeDuration }}."

      - alert: PillardMinionsAwaitingGrains
        expr: max by (job) (pillard_minions_awaiting_grains) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} minions have not reported grains that their pillars read."

      - alert: PillardEditRejected
        expr: pillard_rejected_edits > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a broken configuration or inventory, or an edit that needs a restart."

      - alert: PillardCredentialsUnusable
        expr: pillard_credential_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem with a secret, the revoked tokens or its certificate."

      - alert: PillardHooksRefused
        expr: sum by (job) (increase(pillard_hooks_total{outcome!="ok"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A webhook was refused, so its push waits for the poll."

      - alert: PillardSlowReads
        expr: >-
          histogram_quantile(0.99, sum by (job, le) (rate(pillard_read_duration_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One read in a hundred takes more than a second."
