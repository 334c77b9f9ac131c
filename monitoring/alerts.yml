# Example Prometheus rules. docs/operations.md says what to do for each alert.
# They expect every node and arbiter to be scraped, in a job named understudy.
groups:
  - name: understudy
    rules:
      # A cluster is known by the members that have reported in the last day, so
      # that these two still fire when its nodes are gone.
      - alert: UnderstudyNoPrimary
        expr: >
          count by (cluster_id) (last_over_time(understudy_info[1d]))
          unless count by (cluster_id) (understudy_role{role="primary"} == 1)
        for: 15s
        labels: {severity: page}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} has no primary."}

      # While a FIX session is closed on purpose, it is enough that both nodes are up.
      - alert: UnderstudyNoRedundancy
        expr: >
          count by (cluster_id) (last_over_time(understudy_info[1d]))
          unless count by (cluster_id) (understudy_standby_ready == 1)
          unless count by (cluster_id) (understudy_fix_closed == 1) == 2
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} would not survive the loss of its primary."}

      - alert: UnderstudyUpstreamDown
        expr: >
          understudy_upstream_up == 0 and on (cluster_id, member) understudy_role{role="primary"} == 1
          unless on (cluster_id) understudy_fix_session_open
        for: 15s
        labels: {severity: page}
        annotations: {summary: "The upstream does not answer the primary, {{ $labels.member }}."}

      # The nodes take turns at logging on, so this looks at the cluster and not at its primary.
      - alert: UnderstudyFIXSessionDown
        expr: >
          max by (cluster_id) (understudy_fix_session_open) == 0
          and min by (cluster_id) (understudy_fix_closed) == 0
        for: 15s
        labels: {severity: page}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} should have a FIX session, and has none."}

      - alert: UnderstudyFIXStopped
        expr: max by (cluster_id) (understudy_fix_stopped) == 1
        labels: {severity: page}
        annotations: {summary: "The venue's numbers went backwards, and cluster {{ $labels.cluster_id }} waits for an operator."}

      - alert: UnderstudyFIXOrdersUnknown
        expr: sum by (cluster_id) (increase(understudy_fix_unknown_total[10m])) > 0
        labels: {severity: page}
        annotations: {summary: "Orders through cluster {{ $labels.cluster_id }} have ended unknown."}

      - alert: UnderstudyCutOff
        expr: understudy_handicaps > 0 or understudy_deaf_terminals > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Node {{ $labels.member }} runs, but could not serve every terminal."}

      - alert: UnderstudyTwoPrimaries
        expr: sum by (cluster_id) (understudy_role{role="primary"}) > 1
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Two nodes of cluster {{ $labels.cluster_id }} act as primary."}

      - alert: UnderstudyTerminalLagging
        expr: understudy_terminal_lag_seconds > 5 and on (cluster_id, member) understudy_role{role="primary"} == 1
        for: 30s
        labels: {severity: page}
        annotations: {summary: "Requests of {{ $labels.terminal }} have waited {{ $value | humanizeDuration }}."}

      - alert: UnderstudyHalted
        expr: max by (cluster_id) (understudy_halted) == 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} is still halted."}

      - alert: UnderstudyMemberDown
        expr: up{job="understudy"} == 0 or understudy_healthy == 0
        for: 1m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} is down, stuck or off its network."}

      # A member that restarts reports epoch 0 at first, which is no swap.
      - alert: UnderstudyFlapping
        expr: >
          max by (cluster_id) (understudy_epoch)
          - max by (cluster_id) (understudy_epoch offset 10m > 0) > 3
        labels: {severity: ticket}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} keeps swapping roles."}

      - alert: UnderstudyTerminalLoss
        expr: >
          sum by (cluster_id, terminal) (rate(understudy_terminal_repairs_total{kind=~"gaps|resent"}[5m]))
          / sum by (cluster_id, terminal) (rate(understudy_terminal_requests_total[5m]) > 0) > 0.01
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Datagrams to or from {{ $labels.terminal }} are being lost."}

      - alert: UnderstudySocketOverflow
        expr: rate(understudy_socket_overflows_total[5m]) > 1
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "The kernel drops datagrams that {{ $labels.member }} does not read in time."}

      - alert: UnderstudyQueuesFull
        expr: understudy_queued_bytes / understudy_queued_bytes_limit > 0.25
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The queues of {{ $labels.member }} are near the point where they push back."}

      - alert: UnderstudyBacklogFilling
        expr: max by (cluster_id) (understudy_backlog_bytes / understudy_backlog_bytes_limit) > 0.5
        for: 1m
        labels: {severity: page}
        annotations: {summary: "The backlog of cluster {{ $labels.cluster_id }} is over half of its cap."}

      - alert: UnderstudyDeadLetters
        expr: max by (cluster_id) (understudy_dead_letters) > 0
        labels: {severity: page}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} has accepted requests that failed, and keeps them as dead letters."}

      - alert: UnderstudyRequestCrashesUpstream
        expr: max by (cluster_id) (understudy_backlog_suspect) > 0
        labels: {severity: page}
        annotations: {summary: "One request in the backlog of cluster {{ $labels.cluster_id }} keeps crashing the upstream."}

      - alert: UnderstudyLostState
        expr: max by (cluster_id) (understudy_lost_state) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} has lost state, and waits for an operator."}

      - alert: UnderstudyReplicasDiffer
        expr: max by (cluster_id) (understudy_replica_differs) > 0
        labels: {severity: page}
        annotations: {summary: "The nodes of cluster {{ $labels.cluster_id }} have had different outcomes for the same requests."}

      - alert: UnderstudySnapshotFailed
        expr: understudy_snapshot_ok == 0
        labels: {severity: page}
        annotations: {summary: "Node {{ $labels.member }} cannot write a snapshot, so its log grows."}

      - alert: UnderstudyStillRestoring
        expr: understudy_replica_restoring == 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "Node {{ $labels.member }} is still waiting for a snapshot, or reading one."}

      - alert: UnderstudyBadDatagrams
        expr: rate(understudy_dropped_total{reason=~"unknown_key|forged|other_cluster"}[5m]) > 0
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.member }} drops datagrams: {{ $labels.reason }}."}

      - alert: UnderstudyRotationUnfinished
        expr: max by (cluster_id, key) (understudy_key_rotating) == 1
        for: 1d
        labels: {severity: ticket}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} has accepted two {{ $labels.key }} keys for a day."}

      - alert: UnderstudyHookFailed
        expr: understudy_hook_ok == 0
        labels: {severity: page}
        annotations: {summary: "The last role-change hook on {{ $labels.member }} failed."}

      - alert: UnderstudyStoreFailed
        expr: understudy_store_ok == 0
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.member }} cannot store settings or idempotency keys."}

      - alert: UnderstudyKeysForgottenEarly
        expr: min by (cluster_id) (understudy_idempotency_horizon_seconds) < 86400
        labels: {severity: ticket}
        annotations: {summary: "Cluster {{ $labels.cluster_id }} keeps idempotency keys for only {{ $value | humanizeDuration }}."}
