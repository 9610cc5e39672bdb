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
      - alert: ShardspreadZoneDown
        expr: max by (zone) (shardspread_zone_down) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Zone {{ $labels.zone }} is down: none of its nodes is Ready. Run `shardspread audit -A`."
      - alert: ShardspreadWorkloadsDown
        expr: max by (namespace, workload) (shardspread_workload_health{health="down"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.workload }} is down: a shard has no ready member, or a needed majority is lost."
      - alert: ShardspreadMembersStuck
        expr: max by (namespace, workload) (shardspread_workload_findings{finding="members_stuck"}) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.workload }} has pods that are stuck Terminating on dead nodes: {{ $value }}. Its MemberStuck Events say how to free them."
      - alert: ShardspreadWorkloadsAtRisk
        expr: max by (namespace, workload) (shardspread_workload_findings{finding="mendable_risk"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "One failure would take {{ $labels.namespace }}/{{ $labels.workload }} down. A better layout or a recovered member would make it safe."
      - alert: ShardspreadShardsCrowded
        expr: max by (namespace, workload) (shardspread_workload_findings{finding="crowded_shards"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.workload }} has shards whose members share a zone or a node needlessly: {{ $value }}."
      - alert: ShardspreadPrimariesPiled
        expr: max by (namespace, workload) (shardspread_workload_findings{finding="piled_primaries"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The loss of one zone or node would stop every failover in {{ $labels.namespace }}/{{ $labels.workload }}. Its PrimariesPiled Event says why that is not repaired."
      - alert: ShardspreadMembersWaiting
        expr: max by (namespace, workload) (shardspread_workload_findings{finding="members_waiting"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.workload }} has pods that are Pending to keep their shard apart: {{ $value }}. Its MemberWaiting Events say what each needs."
      - alert: ShardspreadWorkloadsNotListed
        expr: max(shardspread_workloads_not_listed) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Databases that need attention and have no alert of their own, since too many do: {{ $value }}. Run `shardspread audit -A`."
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
        expr: max by (namespace, workload) (shardspread_workload_findings{finding="members_without_rules"}) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.workload }} has pods that run without shardspread's rules: {{ $value }}."
