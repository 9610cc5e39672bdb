apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
---
{{- if not (include "shardspread.hasPolicy" .) }}
# No admission policy confines this role: admissionPolicy is false, or Kubernetes is older than 1.30.
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "shardspread.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
  - apiGroups: [eks.amazonaws.com]
    resources: [nodeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [statefulsets, deployments, replicasets]
    verbs: [get, list, watch]
  {{- $operators := dict
    "clickhouse.altinity.com" "clickhouseinstallations"
    "clickhouse-keeper.altinity.com" "clickhousekeeperinstallations"
    "clickhouse.com" "clickhouseclusters, keeperclusters"
    "acid.zalan.do" "postgresqls"
    "postgresql.cnpg.io" "clusters"
    "postgres-operator.crunchydata.com" "postgresclusters"
    "db.ibm.com" "redisclusters"
    "redis.redis.opstreelabs.in" "redisclusters"
    "valkey.io" "valkeyclusters"
    "core.strimzi.io" "strimzipodsets"
    "workloads.kubeblocks.io" "instancesets" }}
  {{- range $group, $resources := $operators }}
  - apiGroups: [{{ $group }}]
    resources: [{{ $resources }}]
    verbs: [get, list, watch]
  {{- end }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [shardspread]
    verbs: [get{{ if ne .Values.tls.mode "cert-manager" }}, patch{{ end }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "shardspread.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shardspread}
subjects:
  - kind: ServiceAccount
    name: shardspread
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
rules:
  # One for the election, one for each shard that has just had an eviction, and one for each live layout.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [shardspread-waits]
    verbs: [list, watch, create, patch]
  {{- if eq .Values.tls.mode "self-managed" }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [shardspread-ca]
    verbs: [get, create, patch, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shardspread}
subjects:
  - kind: ServiceAccount
    name: shardspread
    namespace: {{ .Release.Namespace | quote }}
