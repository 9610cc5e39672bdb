groups:
  - name: shardspread
    rules:
      - alert: ShardspreadDown
        expr: absent(shardspread_cache_age_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No shardspread replica is answering, so new database pods get no rules.
      - alert: ShardspreadNoLeader
        expr: max(shardspread_leader) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No shardspread replica leads, so labels, budgets and repair have stopped.
      - alert: ShardspreadCacheStale
        expr: shardspread_cache_age_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A shardspread replica is placing pods from an outdated view of the cluster.
      - alert: ShardspreadCertificateExpiring
        expr: shardspread_certificate_expiry_timestamp_seconds - time() < 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: A shardspread replica has no certificate, or one that expires within a day.
      - alert: ShardspreadSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(shardspread_admission_duration_seconds_bucket[10m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: shardspread takes over a second to answer some reviews.
      - alert: ShardspreadAdmittingWithoutRules
        expr: sum(increase(shardspread_admissions_total{outcome=~"unprotected|unreadable"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: shardspread has admitted pods that it could not give rules to.
      - alert: ShardspreadNotReached
        expr: sum(increase(shardspread_members_missed_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: The API server creates database pods without reaching shardspread, whose replicas are ready. Run `shardspread status`, and check firewalls and NetworkPolicies on the way to the webhook's port.
      - alert: ShardspreadWorkloadsDown
        expr: max(shardspread_workloads{health="down"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Databases with a shard that has no ready member, or without a needed majority: {{ $value }}."
      - alert: ShardspreadWorkloadsAtRisk
        expr: max(shardspread_workloads_with_mendable_risk) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Databases that one failure would take down, and that a better layout or a recovered member would make safe: {{ $value }}."
      - alert: ShardspreadShardsCrowded
        expr: max by (level) (shardspread_violating_shards) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Shards with too many members in one domain at level {{ $labels.level }}: {{ $value }}."
      - alert: ShardspreadPrimariesPiled
        expr: max(shardspread_workloads_with_piled_primaries) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Redis Clusters in which the loss of one zone or node would stop every failover: {{ $value }}. Their PrimariesPiled Events say why they are not repaired."
      - alert: ShardspreadMembersWaiting
        expr: max(shardspread_members_waiting) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Database pods that are Pending to keep their shard apart: {{ $value }}. Their MemberWaiting Events say what each needs."
      - alert: ShardspreadDrainHeld
        expr: max(shardspread_drain_held_seconds) >= 300
        labels: {severity: warning}
        annotations:
          summary: shardspread has refused a database pod's eviction for five minutes, and EKS gives up on a node after fifteen. The pod's DrainHeld Event says what the drain waits for.
      - alert: ShardspreadRolloutStuck
        expr: max(shardspread_rollouts_held_without_limit) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Database rollouts that shardspread holds until a sibling recovers: {{ $value }}. The StatefulSet's RolloutHeld Event says which sibling, and how to go on."
      - alert: ShardspreadMembersWithoutRules
        expr: max(shardspread_members_without_rules) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "Database pods that run without shardspread's rules: {{ $value }}."
