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
- apiVersion: v1
  kind: Namespace
  metadata: {name: shop, labels: {shardspread.io/enabled: "true"}}
- apiVersion: v1
  kind: Pod
  metadata: {name: bills-0, namespace: shop, uid: 00000000-0000-0000-0000-000000000001, labels: {application: spilo, cluster-name: bills}}
  spec: {nodeName: a1}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: bills-1, namespace: shop, uid: 00000000-0000-0000-0000-000000000002, labels: {application: spilo, cluster-name: bills}}
  spec: {nodeName: b1}
  status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
