apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "shardspread.webhookMetadata" . | nindent 2 }}
webhooks:
  {{- range $isStrict := list false true }}
  - name: {{ $isStrict | ternary "strict.pods" "pods" }}.shardspread.io
    failurePolicy: {{ $isStrict | ternary "Fail" $.Values.webhook.failurePolicy }}
    timeoutSeconds: {{ $.Values.webhook.timeoutSeconds }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: shardspread
        namespace: {{ $.Release.Namespace | quote }}
        path: /mutate
        port: 443
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        shardspread.io/enabled: "true"
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ $.Release.Namespace | quote }}]
        - key: shardspread.io/on-failure
          operator: {{ $isStrict | ternary "In" "NotIn" }}
          values: [fail, Fail, FAIL]
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "shardspread.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: evictions.shardspread.io
    # Never Fail: kubectl drain gives up at the first error, and the budgets guard while we are down.
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: shardspread
        namespace: {{ .Release.Namespace | quote }}
        path: /evict
        port: 443
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods/eviction]
        scope: Namespaced
    namespaceSelector:
      matchLabels:
        shardspread.io/enabled: "true"
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ .Release.Namespace | quote }}]
  - name: rollouts.shardspread.io
    # Never Fail: a rollout may be the very change that brings shardspread back.
    failurePolicy: Ignore
    timeoutSeconds: {{ .Values.webhook.timeoutSeconds }}
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: shardspread
        namespace: {{ .Release.Namespace | quote }}
        path: /delete
        port: 443
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [DELETE]
        resources: [pods]
        scope: Namespaced
    matchConditions:
      # Some clusters run every controller under the second name.
      - name: statefulset-controller
        expression: >-
          request.userInfo.username in
          ['system:serviceaccount:kube-system:statefulset-controller', 'system:kube-controller-manager']
      - name: pod-of-a-statefulset
        expression: >-
          oldObject != null && !has(oldObject.metadata.deletionTimestamp) && has(oldObject.metadata.ownerReferences) &&
          oldObject.metadata.ownerReferences.exists(owner, owner.kind == 'StatefulSet')
    namespaceSelector:
      matchLabels:
        shardspread.io/enabled: "true"
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, {{ .Release.Namespace | quote }}]
