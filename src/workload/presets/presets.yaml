# The first preset that matches a pod wins, so the general ones come last.
presets:
  - name: altinity-clickhouse
    description: Altinity's ClickHouse operator
    on-held-rollout: aborts
    engine: clickhouse
    match: {clickhouse.altinity.com/app: chop, clickhouse.altinity.com/shard: "*"}
    group: [clickhouse.altinity.com/chi, clickhouse.altinity.com/cluster]
    position: clickhouse.altinity.com/replica
    reader: altinity-clickhouse
    after-new-volume: >-
      with its default provisioner the operator does not create the tables on a new volume, and the member is
      Ready without them. Tables that are not replicated exist only on the old volume
    settings: {shard-by: "label:clickhouse.altinity.com/shard"}
    new-volume-by-hand:
      # The operator puts this label on every pod that it runs.
      if-labelled: {clickhouse.altinity.com/ready: "*"}
      if-set-makes-claims: true
      steps:
        - Save what only POD has, which is its tables that are not replicated and its users that were made by SQL
        - Evict POD, and at once remove its StatefulSet and then its claims. A StatefulSet would make the claims again
        - Once all of those are gone, change spec.taskID in the ClickHouseInstallation. The operator then makes the tables
        - Compare the tables of POD with a sibling's, since the operator reports success even if it could not make them
  - name: altinity-keeper
    description: Altinity's ClickHouse Keeper
    on-held-rollout: aborts
    engine: zookeeper
    match: {clickhouse-keeper.altinity.com/app: chop}
    group: [clickhouse-keeper.altinity.com/chk, clickhouse-keeper.altinity.com/cluster]
    position: clickhouse-keeper.altinity.com/replica
    quorum: members
    reader: altinity-keeper
  - name: clickhouse
    description: ClickHouse's own operator
    on-held-rollout: waits
    engine: clickhouse
    match: {clickhouse.com/role: clickhouse-server}
    group: [app]
    position: clickhouse.com/replica-id
    reader: clickhouse
    settings: {shard-by: "label:clickhouse.com/shard-id"}
    after-new-volume: >-
      the operator creates only Replicated and integration databases on a new volume. Other tables exist only
      on the old one
    new-volume-by-hand:
      steps:
        - Save what only POD has, which is its tables that are not replicated and its users that were made by SQL
        - Evict POD and give up its claims, so that it returns with empty volumes
        - On a sibling, run SYSTEM DROP REPLICA and SYSTEM DROP DATABASE REPLICA for the old replica
        - Make the tables of each database that is not Replicated again on POD, with the UUIDs that a sibling has
  - name: clickhouse-keeper
    description: Keeper under ClickHouse's own operator
    on-held-rollout: waits
    engine: zookeeper
    match: {clickhouse.com/role: clickhouse-keeper}
    group: [app]
    quorum: members
    reader: clickhouse-keeper
  - name: bitnami-clickhouse
    description: Bitnami's clickhouse chart
    engine: clickhouse
    match: {app.kubernetes.io/component: clickhouse, shard: "*"}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    settings: {shard-by: "label:shard"}
    sets-per-database: several
    after-new-volume: >-
      nothing creates the replicated tables on a new volume, and the member is Ready without them. Tables that
      are not replicated exist only on the old volume
    new-volume-by-hand: &clickhouse-chart
      steps:
        - Save what only POD has, which is its tables that are not replicated and its users that were made by SQL
        - Evict POD and give up its claims, so that it returns with empty volumes
        - On a sibling, run SYSTEM DROP REPLICA for it, and SYSTEM DROP DATABASE REPLICA for each Replicated database
        - Make the databases and tables again on POD, with the UUIDs that a sibling has. Their data then arrives by itself
  - name: bitnami-keeper
    description: Keeper in Bitnami's clickhouse chart
    engine: zookeeper
    match: {app.kubernetes.io/component: keeper, app.kubernetes.io/part-of: clickhouse}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    sets-per-database: one

  - name: zalando-postgres
    description: Zalando's Postgres operator
    operator-switches-over: on-cordon
    engine: patroni
    match: {application: spilo, cluster-name: "*"}
    group: [cluster-name]
    primary: {spilo-role: [master, primary, promoted, standby_leader, standby-leader]}
    reader: zalando
    shard-label: citus-group
  - name: cloudnative-pg
    description: CloudNativePG instances, and the Jobs that bind their volumes
    operator-switches-over: always
    engine: cloudnative-pg
    match: {cnpg.io/cluster: "*", cnpg.io/instanceName: "*"}
    group: [cnpg.io/cluster]
    member: cnpg.io/instanceName
    stand-in: cnpg.io/jobRole
    primary: {cnpg.io/instanceRole: primary}
    reader: cloudnative-pg
    after-new-volume: >-
      an instance's data and WAL volumes belong together, and the operator may give the new instance another name
    # The old primary has this value during a failover.
    role-unknown: {cnpg.io/instanceRole: unhealthy}
    new-volume-by-hand:
      steps:
        - Evict POD, and remove its instance with the destroy command of CloudNativePG's kubectl plugin. That takes its claims and Jobs together
        - The operator clones a new instance, perhaps under another name
  - name: crunchy-postgres
    description: Crunchy's PGO
    operator-switches-over: always
    engine: patroni
    engine-uses-https: true
    match: {postgres-operator.crunchydata.com/data: postgres, postgres-operator.crunchydata.com/instance: "*"}
    group: [postgres-operator.crunchydata.com/cluster]
    primary: {postgres-operator.crunchydata.com/role: [master, primary, promoted, standby_leader, standby-leader]}
    reader: crunchy

  - name: ibm-redis
    description: IBM's operator for Redis Cluster
    engine: redis
    match: {redis-operator.k8s.io/cluster-name: "*"}
    group: [redis-operator.k8s.io/cluster-name]
    quorum: primaries
    reader: ibm-redis
    settings: {shard-by: later}
  - name: ot-redis-cluster
    description: OT-CONTAINER-KIT's RedisCluster
    on-held-rollout: waits
    engine: redis
    match: {redis_setup_type: cluster}
    owner: StatefulSet
    group: [cluster]
    primary: {redis-role: master}
    quorum: primaries
    reader: ot-redis-cluster
    new-volume-by-hand:
      steps:
        - Annotate the RedisCluster with rediscluster.opstreelabs.in/skip-reconcile=true, or the operator may give hash slots to the empty server
        - Note the ID of POD, from CLUSTER MYID
        - Evict POD and give up both its data and its node-conf claim
        - On the new server, run CLUSTER MEET with a sibling, and then CLUSTER REPLICATE with the ID of its primary
        - Run CLUSTER FORGET with the old ID on every server, within one minute, and remove the annotation
  - name: ot-redis-replication
    description: OT-CONTAINER-KIT's RedisReplication
    on-held-rollout: waits
    engine: redis
    match: {redis_setup_type: replication}
    group: [app]
    primary: {redis-role: master}
    sets-per-database: one
    failover: sentinel
  - name: ot-redis-sentinel
    description: OT-CONTAINER-KIT's sentinels
    on-held-rollout: waits
    match: {redis_setup_type: sentinel}
    group: [app]
    quorum: members
    sets-per-database: one
  - name: spotahome-redis
    description: Spotahome's RedisFailover
    engine: redis
    match: {app.kubernetes.io/part-of: redis-failover, app.kubernetes.io/component: redis}
    group: [app.kubernetes.io/name]
    primary: {redisfailovers-role: master}
  - name: spotahome-sentinel
    description: Spotahome's sentinels
    match: {app.kubernetes.io/part-of: redis-failover, app.kubernetes.io/component: sentinel}
    group: [app.kubernetes.io/name]
    quorum: members
  - name: valkey-operator
    description: Valkey's own operator
    on-held-rollout: waits
    engine: redis
    match: {app.kubernetes.io/component: valkey-node, valkey.io/cluster: "*"}
    group: [valkey.io/cluster]
    position: valkey.io/node-index
    quorum: primaries
    reader: valkey
    settings: {shard-by: "label:valkey.io/shard-index"}

  - name: kubeblocks-sharded
    description: KubeBlocks shardings
    engine-by-name: {redis: redis, valkey: redis, clickhouse: clickhouse}
    match: {workloads.kubeblocks.io/managed-by: InstanceSet, apps.kubeblocks.io/sharding-name: "*"}
    # The pods of an Instance lack that first label.
    or-match: {app.kubernetes.io/managed-by: kubeblocks, apps.kubeblocks.io/pod-name: "*", apps.kubeblocks.io/sharding-name: "*"}
    group: [app.kubernetes.io/instance, apps.kubeblocks.io/sharding-name]
    member: apps.kubeblocks.io/pod-name
    primary: {kubeblocks.io/role: [primary, leader, master]}
    quorum-by-engine: {redis: primaries, valkey: primaries, falkordb: primaries, mongo: members}
    adds-before-removing: true
    settings: {shard-by: "label:apps.kubeblocks.io/component-name"}
    new-volume-by-hand: &kubeblocks
      steps:
        - Have KubeBlocks rebuild POD, with an OpsRequest of the type RebuildInstance
  - name: kubeblocks
    description: KubeBlocks components whose pods are copies of each other
    engine-by-name:
      {redis: redis, valkey: redis, postgresql: patroni, zookeeper: zookeeper, clickhouse: clickhouse, clickhouse-keeper: zookeeper}
    match: {workloads.kubeblocks.io/managed-by: InstanceSet, apps.kubeblocks.io/component-name: "*"}
    or-match: {app.kubernetes.io/managed-by: kubeblocks, apps.kubeblocks.io/pod-name: "*", apps.kubeblocks.io/component-name: "*"}
    unless:
      apps.kubeblocks.io/component-name: ["*proxy*", "*mongos", "*pgbouncer*", "*vtgate*"]
      # This label names the add-on's component. These hold no data, or each of their pods holds other data.
      app.kubernetes.io/component: [
        "*proxy*", "*mongos", "*mongos-*", "*pgbouncer*", "*vtgate*", "*exporter*", "*dashboard*",
        "kafka-broker*", "kafka27-broker*", "neon-broker*", "pulsar-broker*",
        "elasticsearch-data*", "kibana*", "greptimedb-datanode*", "greptimedb-frontend*", "influxdb-data*", "llm-*",
        "loki-*", "milvus-*", "minio*", "nebula-graphd*", "nebula-storaged*", "neon-compute*", "neon-pageserver*",
        "polardbx-cdc*", "polardbx-cn*", "pulsar-bookies*", "pulsar-bookkeeper*", "risingwave-*", "rustfs*",
        "starrocks-ce-be*", "tidb-7*", "tidb-8*", "tikv*", "vminsert*", "vmselect*", "vmstorage*", "weaviate*",
        "wescale*", "xinference*"]
    group: [app.kubernetes.io/instance, apps.kubeblocks.io/component-name]
    member: apps.kubeblocks.io/pod-name
    primary: {kubeblocks.io/role: [primary, leader, master]}
    quorum-by-engine:
      "*sentinel": members
      "*galera*": members
      "*-mgr*": members
      apecloud-mysql: members
      clickhouse-keeper: members
      elasticsearch: members
      etcd: members
      influxdb-meta: members
      kafka-combine: members
      kafka-controller: members
      mongo: members
      nebula-metad: members
      neon-safekeeper: members
      opensearch: members
      orchestrator-raft: members
      polardbx-dn: members
      polardbx-gms: members
      qdrant: members
      rabbitmq: members
      tidb-pd: members
      zookeeper: members
    adds-before-removing: true
    new-volume-by-hand: *kubeblocks
  - name: percona-mongodb
    description: Percona's MongoDB operator
    match:
      app.kubernetes.io/name: percona-server-mongodb
      app.kubernetes.io/component: [mongod, cfg, arbiter, nonVoting, hidden]
    group: [app.kubernetes.io/instance]
    quorum: members
    non-voting: {app.kubernetes.io/component: nonVoting}
    settings: {shard-by: "label:app.kubernetes.io/replset"}
    no-data: {app.kubernetes.io/component: arbiter}
  - name: bitnami-mongodb
    description: Shards in Bitnami's mongodb-sharded chart
    match: {app.kubernetes.io/component: [shardsvr, shardsvr-arbiter], shard: "*"}
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    settings: {shard-by: "label:shard"}
    sets-per-database: several
    no-data: {app.kubernetes.io/component: shardsvr-arbiter}
  - name: bitnami-mongodb-config
    description: Config servers in Bitnami's mongodb-sharded chart
    match: {app.kubernetes.io/component: configsvr}
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    sets-per-database: one
  - name: strimzi-controllers
    description: Strimzi's KRaft controllers
    match: {strimzi.io/component-type: kafka, strimzi.io/controller-role: "true"}
    group: [strimzi.io/cluster]
    quorum: members
    new-volume-by-hand: &kafka
      steps:
        - If POD is also a broker, check that each of its partitions has another replica in sync, or reassign them
        - Replace its volume by the procedure of your Kafka release, since an empty controller must not vote before it has caught up
  - name: eck-masters
    description: Master-eligible Elasticsearch nodes under ECK
    match: {common.k8s.elastic.co/type: elasticsearch, elasticsearch.k8s.elastic.co/node-master: "true"}
    group: [elasticsearch.k8s.elastic.co/cluster-name]
    quorum: members
    adds-before-removing: true
    new-volume-by-hand:
      steps:
        - If POD also holds data, exclude it from shard allocation, and wait until it has no shards
        - Evict POD and give up its claims, so that it returns with empty volumes
        - Remove the exclusion, and wait until the health of the cluster is green
  # Its operator recreates any pod whose affinity differs from what it asked for.
  - name: vitess
    description: Vitess tablets, reported only
    match: {planetscale.com/component: vttablet}
    group: [planetscale.com/cluster, planetscale.com/keyspace]
    settings: {enabled: report, shard-by: "label:planetscale.com/shard"}

  - name: bitnami-redis-cluster
    description: Bitnami's redis-cluster and valkey-cluster charts
    engine: redis
    match: {app.kubernetes.io/name: [redis-cluster, valkey-cluster]}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: primaries
    reader: bitnami-redis-cluster
    sets-per-database: one
    new-volume-by-hand: &redis-cluster
      steps:
        - Note the ID of POD, from CLUSTER MYID
        - Evict POD and give up its claims, so that it returns with empty volumes. Under Bitnami's chart, the pod numbered 0 then tries to create a cluster
        - On the new server, run CLUSTER MEET with a sibling, and then CLUSTER REPLICATE with the ID of its primary
        - Run CLUSTER FORGET with the old ID on every server, within one minute
  # CloudPirates labels a cluster as it does one shard. Only the bus port tells them apart.
  - name: redis-cluster
    description: Other charts' Redis and Valkey Clusters, by their bus port
    engine: redis
    match: {app.kubernetes.io/name: [redis, valkey]}
    ports: [cluster, "*bus", gossip, "16379"]
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: primaries
    settings: {shard-by: later}
    sets-per-database: one
    new-volume-by-hand: *redis-cluster
  - name: bitnami-redis
    description: Bitnami's redis and valkey charts, with or without sentinels
    engine: redis
    match: {app.kubernetes.io/name: [redis, valkey], app.kubernetes.io/component: [master, primary, replica, node]}
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    primary: {app.kubernetes.io/component: [master, primary], isMaster: "true", isPrimary: "true"}
    quorum-by-engine: {"*sentinel": members}
    sets-per-database: several
    # With sentinels every pod is a `node`, whichever of them is the primary.
    role-unknown: {app.kubernetes.io/component: node}
    has-sentinel: {app.kubernetes.io/component: node}
    failover: sentinel
  - name: bitnami-zookeeper
    description: Bitnami's zookeeper chart
    engine: zookeeper
    match: {app.kubernetes.io/component: zookeeper}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    sets-per-database: one
  - name: pravega-zookeeper
    description: Pravega's ZooKeeper operator
    on-held-rollout: waits
    engine: zookeeper
    match: {kind: ZookeeperMember}
    group: [app]
    quorum: members
    sets-per-database: one
  - name: tutorial-zookeeper
    description: The ZooKeeper of the Kubernetes tutorial
    engine: zookeeper
    match: {app: zk}
    owner: StatefulSet
    quorum: members
    sets-per-database: one
  - name: zookeeper
    description: ZooKeeper labelled app=zookeeper, across StatefulSets
    engine: zookeeper
    match: {app: zookeeper}
    owner: StatefulSet
    group: [release, app.kubernetes.io/instance, instance]
    quorum: members
    sets-per-database: one

  - name: bitnami-postgresql
    description: Bitnami's postgresql chart
    match: {app.kubernetes.io/name: postgresql, app.kubernetes.io/component: [primary, read]}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    primary: {app.kubernetes.io/component: primary}
    sets-per-database: several
    failover: none
  - name: bitnami-postgresql-ha
    description: Bitnami's postgresql-ha chart, with its witness
    match: {app.kubernetes.io/name: postgresql-ha, app.kubernetes.io/component: postgresql}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    sets-per-database: several
    no-data: {role: witness}
  - name: bitnami-mongodb-replica-set
    description: Bitnami's mongodb chart, with its arbiter and hidden members
    match: {app.kubernetes.io/name: mongodb, app.kubernetes.io/component: [mongodb, arbiter, hidden]}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    sets-per-database: several
    no-data: {app.kubernetes.io/component: arbiter}
  - name: bitnami-etcd
    description: Bitnami's etcd chart
    match: {app.kubernetes.io/component: etcd}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    sets-per-database: one
    new-volume-by-hand:
      steps:
        - On a sibling, run etcdctl member remove with the ID of POD. That must come before its empty pod starts
        - Evict POD and give up its claims, so that it returns with empty volumes
        - Check with etcdctl member list that it has joined again, and run etcdctl member add if it has not
  - name: bitnami-kafka
    description: Controllers in Bitnami's kafka chart
    match: {app.kubernetes.io/component: controller-eligible}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    sets-per-database: one
    new-volume-by-hand: *kafka
  - name: cloudpirates-zookeeper
    description: CloudPirates' zookeeper chart
    engine: zookeeper
    match: {app.kubernetes.io/name: zookeeper}
    unless: {app.kubernetes.io/component: "*"}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    quorum: members
    sets-per-database: one
  - name: pulsar-zookeeper
    description: ZooKeeper in Apache Pulsar's chart
    engine: zookeeper
    match: {app: pulsar, component: zookeeper}
    owner: StatefulSet
    group: [release]
    quorum: members
    sets-per-database: one
  - name: redis
    description: Redis and Valkey in CloudPirates', groundhog2k's and Valkey's own charts
    engine: redis
    match: {app.kubernetes.io/name: [redis, valkey]}
    unless: {app.kubernetes.io/component: ["*metrics*", "*exporter*", "*proxy*"]}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name, app.kubernetes.io/component]
    quorum-by-engine: {"*sentinel": members}
    sets-per-database: one
    failover: sentinel
  - name: redis-ha
    description: DandyDeveloper's redis-ha chart
    engine: redis
    match: {app: redis-ha}
    owner: StatefulSet
    group: [release]
    quorum-by-engine: {"*sentinel": members}
    sets-per-database: one
  - name: patroni
    description: Patroni's own example
    engine: patroni
    match: {application: patroni, cluster-name: "*"}
    owner: StatefulSet
    group: [cluster-name]
    primary: {role: [master, primary, promoted, standby_leader, standby-leader]}
    shard-label: citus-group
  - name: timescaledb
    description: Timescale's chart
    engine: patroni
    match: {app.kubernetes.io/component: timescaledb, cluster-name: "*"}
    owner: StatefulSet
    group: [cluster-name]
    primary: {role: [master, primary, promoted, standby_leader, standby-leader]}
    shard-label: citus-group
  - name: sentry-clickhouse
    description: Sentry's clickhouse chart
    engine: clickhouse
    match: {app.kubernetes.io/name: [clickhouse, clickhouse-replica]}
    owner: StatefulSet
    group: [app.kubernetes.io/instance, app.kubernetes.io/name]
    group-suffix: -replica
    unless: {app.kubernetes.io/component: "*"}
    settings: {shard-by: ordinal}
    sets-per-database: one
    after-new-volume: >-
      nothing creates the replicated tables on a new volume, and the member is Ready without them. Tables that
      are not replicated exist only on the old volume
    new-volume-by-hand: *clickhouse-chart
