# For `promtool test rules`. The first hour has only passing troubles, and then everything goes wrong.
rule_files: [../monitoring/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="pillard"}', values: 1x60 0x90}
      - {series: 'pillard_ready{job="pillard"}', values: 1x60 0x90}
      - {series: 'pillard_reads_total{job="pillard", outcome="not-modified"}', values: 0+600x150}
      - {series: 'pillard_reads_total{job="pillard", outcome="compile-failed"}', values: 0+600x150}
      - {series: 'pillard_reads_total{job="pillard", outcome="source-unavailable"}', values: 0+1x60 60+60x90}
      - {series: 'pillard_valkey_up{job="pillard"}', values: 1x60 0x90}
      - {series: 'pillard_unshared_hooks{job="pillard"}', values: 0x60 1x90}
      - {series: 'pillard_source_up{job="pillard", kind="git", source="site"}', values: 1x20 0x5 1x33 0x90}
      - {series: 'pillard_source_up{job="pillard", kind="vault"}', values: 1x20 0x1 1x37 0x90}
      - {series: 'pillard_source_up{job="pillard", kind="postgres"}', values: 1x20 0x1 1x37 0x90}
      - {series: 'pillard_source_up{job="pillard", kind="http"}', values: 1x20 0x1 1x37 0x90}
      - {series: 'pillard_source_up{job="pillard", kind="mine"}', values: 1x20 0x1 1x37 0x90}
      - {series: 'pillard_source_behind{job="pillard", source="site"}', values: 0x20 1 0x38 1x90}
      - {series: 'pillard_failing_minions{job="pillard"}', values: 0x60 3x90}
      - {series: 'pillard_minions_awaiting_grains{job="pillard"}', values: 9x30 0x29 2x90}
      - {series: 'pillard_longest_behind_seconds{job="pillard"}', values: 0+60x14 0+60x14 0x30 0+60x89}
      - {series: 'pillard_rejected_edits{job="pillard"}', values: 0x60 1x90}
      - {series: 'pillard_credential_problems{job="pillard"}', values: 0x60 1x90}
      - {series: 'pillard_hooks_total{job="pillard", outcome="ok"}', values: 0+1x150}
      - {series: 'pillard_hooks_total{job="pillard", outcome="unauthenticated"}', values: 0x140 1x10}
      - {series: 'pillard_read_duration_seconds_bucket{job="pillard", le="1"}', values: 0+600x60 36000+500x90}
      - {series: 'pillard_read_duration_seconds_bucket{job="pillard", le="2.5"}', values: 0+600x150}
      - {series: 'pillard_read_duration_seconds_bucket{job="pillard", le="+Inf"}', values: 0+600x150}
    promql_expr_test:
      - eval_time: 60m
        expr: last_over_time(ALERTS{alertstate="firing"}[1h])
        exp_samples: []
      - eval_time: 150m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PillardDown"}', value: 1}
          - {labels: '{alertname="PillardNotReady"}', value: 1}
          - {labels: '{alertname="PillardRefusingReads"}', value: 1}
          - {labels: '{alertname="PillardCutOffFromValkey"}', value: 1}
          - {labels: '{alertname="PillardHookNotShared"}', value: 1}
          - {labels: '{alertname="PillardSourceDown"}', value: 1}
          - {labels: '{alertname="PillardLookupsFailing"}', value: 4}
          - {labels: '{alertname="PillardPushNotFetched"}', value: 1}
          - {labels: '{alertname="PillardMinionsFailing"}', value: 1}
          - {labels: '{alertname="PillardMinionsBehind"}', value: 1}
          - {labels: '{alertname="PillardMinionsAwaitingGrains"}', value: 1}
          - {labels: '{alertname="PillardEditRejected"}', value: 1}
          - {labels: '{alertname="PillardCredentialsUnusable"}', value: 1}
          - {labels: '{alertname="PillardHooksRefused"}', value: 1}
          - {labels: '{alertname="PillardSlowReads"}', value: 1}
