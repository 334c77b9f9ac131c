# For `promtool test rules`.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy pair loses its backup, and then its primary
    interval: 1m
    input_series:
      - {series: 'understudy_info{cluster_id="7",member="a"}', values: 1x20 stale}
      - {series: 'understudy_role{cluster_id="7",member="a",role="primary"}', values: 1x20 stale}
      - {series: 'understudy_standby_ready{cluster_id="7",member="a"}', values: 0x20 stale}
      - {series: 'understudy_upstream_up{cluster_id="7",member="a"}', values: 1x20 stale}
      - {series: 'understudy_info{cluster_id="7",member="b"}', values: 1x10 stale}
      - {series: 'understudy_role{cluster_id="7",member="b",role="primary"}', values: 0x10 stale}
      - {series: 'understudy_standby_ready{cluster_id="7",member="b"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 10m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="UnderstudyNoRedundancy"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="UnderstudyNoRedundancy"}', value: 1}
          - {labels: '{alertname="UnderstudyNoPrimary"}', value: 1}

  - name: loss and lag name the terminal
    interval: 1m
    input_series:
      - {series: 'understudy_role{cluster_id="7",member="a",role="primary"}', values: 1x20}
      - {series: 'understudy_terminal_requests_total{cluster_id="7",member="a",terminal="lossy"}', values: 0+1000x20}
      - {series: 'understudy_terminal_repairs_total{cluster_id="7",member="a",terminal="lossy",kind="gaps"}', values: 0+50x20}
      - {series: 'understudy_terminal_lag_seconds{cluster_id="7",member="a",terminal="lossy"}', values: 0x20}
      - {series: 'understudy_terminal_requests_total{cluster_id="7",member="a",terminal="slow"}', values: 0+1000x20}
      - {series: 'understudy_terminal_repairs_total{cluster_id="7",member="a",terminal="slow",kind="gaps"}', values: 0+1x20}
      - {series: 'understudy_terminal_lag_seconds{cluster_id="7",member="a",terminal="slow"}', values: 9x20}
    promql_expr_test:
      - expr: count by (alertname, terminal) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="UnderstudyTerminalLoss",terminal="lossy"}', value: 1}
          - {labels: '{alertname="UnderstudyTerminalLagging",terminal="slow"}', value: 1}
