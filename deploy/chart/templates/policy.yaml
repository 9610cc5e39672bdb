{{- if include "shardspread.hasPolicy" . }}
# RBAC cannot say "only these labels" or "only in these namespaces".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "shardspread.clusterMetadata" . | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/eviction]}
      - {apiGroups: [policy], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [poddisruptionbudgets]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
  matchConditions:
    - name: our-account
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:shardspread'
  variables:
    - name: isPodUpdate
      expression: request.resource.resource == 'pods' && request.operation == 'UPDATE'
    - name: ours
      expression: "['shardspread.io/workload', 'shardspread.io/shard', 'shardspread.io/role', 'shardspread.io/paired-as', 'shardspread.io/wake']"
    - name: before
      expression: dyn(oldObject).metadata.?labels.orValue({})
    - name: after
      expression: dyn(object).metadata.?labels.orValue({})
  validations:
    - message: shardspread may write only in namespaces that opted in
      expression: >-
        request.operation == 'DELETE' || request.resource.resource == 'leases' ||
        (has(namespaceObject.metadata.labels) && 'shardspread.io/enabled' in namespaceObject.metadata.labels &&
        namespaceObject.metadata.labels['shardspread.io/enabled'] == 'true')
    - message: shardspread may change only its own labels on a pod
      expression: >-
        !variables.isPodUpdate || (
        dyn(object).spec == dyn(oldObject).spec &&
        dyn(object).metadata.?annotations == dyn(oldObject).metadata.?annotations &&
        dyn(object).metadata.?finalizers == dyn(oldObject).metadata.?finalizers &&
        dyn(object).metadata.?ownerReferences == dyn(oldObject).metadata.?ownerReferences &&
        dyn(object).metadata.?generateName == dyn(oldObject).metadata.?generateName &&
        variables.after.all(key, key in variables.ours || (key in variables.before && variables.before[key] == variables.after[key])) &&
        variables.before.all(key, key in variables.ours || key in variables.after))
    - message: shardspread may write only its own Leases
      expression: request.resource.resource != 'leases' || request.name.startsWith('shardspread')
    - message: shardspread may write only its own budgets
      expression: >-
        request.resource.resource != 'poddisruptionbudgets' ||
        (request.operation == 'CREATE' ? variables.after : variables.before)[?'app.kubernetes.io/managed-by'].orValue('') == 'shardspread'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "shardspread.clusterMetadata" . | nindent 2 }}
spec:
  policyName: shardspread
  validationActions: [Deny]
{{- end }}
