apiVersion: v2
name: shardspread
description: Keeps the members of each database shard on different nodes and zones
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.29.0-0"
keywords: [scheduling, affinity, redis, clickhouse, postgres, zookeeper]
