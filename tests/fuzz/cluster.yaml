# The cluster that fuzzed reviews are answered from.
- apiVersion: v1
  kind: Node
  metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a, rack: p}}
- apiVersion: v1
  kind: Node
  metadata: {name: a2, labels: {kubernetes.io/hostname: a2, topology.kubernetes.io/zone: a, rack: q}}
- apiVersion: v1
  kind: Node
  metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b, rack: r}}
- apiVersion: v1
  kind: Node
  metadata: {name: b2, labels: {kubernetes.io/hostname: b2, topology.kubernetes.io/zone: b, rack: r}}
  spec: {unschedulable: true}
- apiVersion: v1
  kind: Node
  metadata: {name: c1, labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: c, rack: s}}
- apiVersion: v1
  kind: Node
  metadata: {name: x1, labels: {kubernetes.io/hostname: x1}}
- apiVersion: v1
  kind: Pod
  metadata: {name: orders-0, namespace: shop, labels: {application: spilo, cluster-name: orders}}
  spec: {nodeName: a1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: db-0
    namespace: shop
    labels: {statefulset.kubernetes.io/pod-name: db-0}
    annotations: {shardspread.io/enabled: "true"}
  spec: {nodeName: b1}
