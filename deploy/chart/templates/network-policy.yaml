{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "shardspread.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- range $port, $peers := dict "https" $policy.webhookFrom "admin" $policy.adminFrom }}
    - ports: [{port: {{ $port }}, protocol: TCP}]
      {{- with $peers }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  # Stated, so that the API server and the databases stay in reach under a namespace's default deny.
  egress: [{}]
{{- end }}
