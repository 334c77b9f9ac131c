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

  - name: a restart with no swap is not flapping
    interval: 1m
    input_series:
      - {series: 'understudy_epoch{cluster_id="7",member="a"}', values: 9x5 0 9x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertname="UnderstudyFlapping"}', eval_time: 15m, exp_samples: []}
      - {expr: 'ALERTS{alertname="UnderstudyFlapping"}', eval_time: 16m, exp_samples: []}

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

  # Each stage lasts 20 minutes: open, closed for the night, refused, stopped, open
  # after orders were lost, and closed with a node gone.
  - name: a FIX session
    interval: 1m
    input_series:
      - {series: 'understudy_info{cluster_id="7",member="a"}', values: 1x119}
      - {series: 'understudy_role{cluster_id="7",member="a",role="primary"}', values: 1x119}
      - {series: 'understudy_upstream_up{cluster_id="7",member="a"}', values: 1x19 0x19 0x19 0x19 1x19 0x19}
      - {series: 'understudy_fix_session_open{cluster_id="7",member="a"}', values: 1x19 0x19 0x19 0x19 1x19 0x19}
      - {series: 'understudy_fix_closed{cluster_id="7",member="a"}', values: 0x19 1x19 0x19 0x19 0x19 1x19}
      - {series: 'understudy_fix_stopped{cluster_id="7",member="a"}', values: 0x19 0x19 0x19 1x19 0x19 0x19}
      - {series: 'understudy_fix_unknown_total{cluster_id="7",member="a"}', values: 3x19 3x19 3x19 3x19 5x19 5x19}
      - {series: 'understudy_standby_ready{cluster_id="7",member="b"}', values: 1x19 0x19 1x19 1x19 1x19 stale}
      - {series: 'understudy_fix_session_open{cluster_id="7",member="b"}', values: 0x99 stale}
      - {series: 'understudy_fix_closed{cluster_id="7",member="b"}', values: 0x19 1x19 0x19 0x19 0x19 stale}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 45m
        exp_samples:
          - {labels: '{alertname="UnderstudyFIXSessionDown"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="UnderstudyFIXSessionDown"}', value: 1}
          - {labels: '{alertname="UnderstudyFIXStopped"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples:
          - {labels: '{alertname="UnderstudyFIXOrdersUnknown"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 95m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 110m
        exp_samples:
          - {labels: '{alertname="UnderstudyNoRedundancy"}', value: 1}

  - name: cluster 7 has every other trouble, and cluster 8 none
    interval: 1m
    input_series:
      - {series: 'understudy_role{cluster_id="7",member="a",role="primary"}', values: 1x1500}
      - {series: 'understudy_role{cluster_id="7",member="b",role="primary"}', values: 1x1500}
      - {series: 'understudy_upstream_up{cluster_id="7",member="a"}', values: 0x1500}
      - {series: 'understudy_halted{cluster_id="7",member="a"}', values: 1x1500}
      - {series: 'understudy_healthy{cluster_id="7",member="a"}', values: 0x1500}
      - {series: 'understudy_deaf_terminals{cluster_id="7",member="a"}', values: 1x1500}
      - {series: 'understudy_epoch{cluster_id="7",member="a"}', values: 0+1x1500}
      - {series: 'understudy_socket_overflows_total{cluster_id="7",member="a"}', values: 0+600x1500}
      - {series: 'understudy_queued_bytes{cluster_id="7",member="a"}', values: 37x1500}
      - {series: 'understudy_queued_bytes_limit{cluster_id="7",member="a"}', values: 100x1500}
      - {series: 'understudy_dropped_total{cluster_id="7",member="a",reason="unknown_key"}', values: 0+1x1500}
      - {series: 'understudy_key_rotating{cluster_id="7",member="a",key="data"}', values: 1x1500}
      - {series: 'understudy_hook_ok{cluster_id="7",member="a"}', values: 0x1500}
      - {series: 'understudy_store_ok{cluster_id="7",member="a"}', values: 0x1500}
      - {series: 'understudy_dead_letters{cluster_id="7",member="a"}', values: 1x1500}
      - {series: 'understudy_dead_letters{cluster_id="8",member="a"}', values: 0x1500}
      - {series: 'understudy_backlog_suspect{cluster_id="7",member="a"}', values: 1x1500}
      - {series: 'understudy_backlog_suspect{cluster_id="8",member="a"}', values: 0x1500}
      - {series: 'understudy_lost_state{cluster_id="7",member="a"}', values: 1x1500}
      - {series: 'understudy_lost_state{cluster_id="8",member="a"}', values: 0x1500}
      - {series: 'understudy_backlog_bytes{cluster_id="7",member="a"}', values: 60x1500}
      - {series: 'understudy_backlog_bytes_limit{cluster_id="7",member="a"}', values: 100x1500}
      - {series: 'understudy_backlog_bytes{cluster_id="8",member="a"}', values: 10x1500}
      - {series: 'understudy_backlog_bytes_limit{cluster_id="8",member="a"}', values: 100x1500}
      - {series: 'understudy_role{cluster_id="8",member="a",role="primary"}', values: 1x1500}
      - {series: 'understudy_role{cluster_id="8",member="b",role="primary"}', values: 0x1500}
      - {series: 'understudy_upstream_up{cluster_id="8",member="a"}', values: 1x1500}
      - {series: 'understudy_halted{cluster_id="8",member="a"}', values: 0x1500}
      - {series: 'understudy_healthy{cluster_id="8",member="a"}', values: 1x1500}
      - {series: 'understudy_deaf_terminals{cluster_id="8",member="a"}', values: 0x1500}
      - {series: 'understudy_epoch{cluster_id="8",member="a"}', values: 3x1500}
      - {series: 'understudy_socket_overflows_total{cluster_id="8",member="a"}', values: 9x1500}
      - {series: 'understudy_queued_bytes{cluster_id="8",member="a"}', values: 10x1500}
      - {series: 'understudy_queued_bytes_limit{cluster_id="8",member="a"}', values: 100x1500}
      - {series: 'understudy_dropped_total{cluster_id="8",member="a",reason="unknown_key"}', values: 9x1500}
      - {series: 'understudy_key_rotating{cluster_id="8",member="a",key="data"}', values: 0x1500}
      - {series: 'understudy_hook_ok{cluster_id="8",member="a"}', values: 1x1500}
      - {series: 'understudy_store_ok{cluster_id="8",member="a"}', values: 1x1500}
      - {series: 'understudy_idempotency_horizon_seconds{cluster_id="7",member="a"}', values: 600x1500}
      - {series: 'understudy_idempotency_horizon_seconds{cluster_id="8",member="a"}', values: 86400x1500}
    promql_expr_test:
      - expr: count by (alertname, cluster_id) (ALERTS{alertstate="firing"})
        eval_time: 1450m
        exp_samples:
          - {labels: '{alertname="UnderstudyUpstreamDown",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyTwoPrimaries",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyCutOff",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyHalted",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyMemberDown",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyFlapping",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudySocketOverflow",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyQueuesFull",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyBacklogFilling",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyDeadLetters",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyRequestCrashesUpstream",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyLostState",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyBadDatagrams",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyRotationUnfinished",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyHookFailed",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyStoreFailed",cluster_id="7"}', value: 1}
          - {labels: '{alertname="UnderstudyKeysForgottenEarly",cluster_id="7"}', value: 1}

  - name: a service's nodes restore, fail to write a snapshot, and come to differ
    interval: 1m
    input_series:
      - {series: 'understudy_replica_restoring{cluster_id="7",member="a"}', values: 1x10 0x30}
      - {series: 'understudy_replica_restoring{cluster_id="7",member="b"}', values: 1x41}
      - {series: 'understudy_snapshot_ok{cluster_id="7",member="a"}', values: 1x20 0x20}
      - {series: 'understudy_snapshot_ok{cluster_id="7",member="b"}', values: 1x41}
      - {series: 'understudy_replica_differs{cluster_id="7",member="a"}', values: 0x20 1x20}
      - {series: 'understudy_replica_differs{cluster_id="7",member="c"}', values: 0x20 1x20}
      - {series: 'understudy_replica_differs{cluster_id="8",member="a"}', values: 0x41}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 12m, exp_samples: []}
      - expr: count by (alertname, cluster_id, member) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="UnderstudyStillRestoring",cluster_id="7",member="b"}', value: 1}
          - {labels: '{alertname="UnderstudySnapshotFailed",cluster_id="7",member="a"}', value: 1}
          - {labels: '{alertname="UnderstudyReplicasDiffer",cluster_id="7"}', value: 1}
