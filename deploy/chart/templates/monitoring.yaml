{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "shardspread.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "shardspread.selector" . | nindent 6 }}
  endpoints:
    # Without honorLabels, Prometheus would rename a workload's `namespace` label and put in our own.
    - {port: admin, path: /metrics, honorLabels: true}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "shardspread.monitoringMetadata" . | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "shardspread.monitoringMetadata" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  shardspread.json: |
    {{- .Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
