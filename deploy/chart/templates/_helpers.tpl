{{/* There is one install in a cluster, so every object is named shardspread whatever the release. */}}
{{- define "shardspread.selector" -}}
app.kubernetes.io/name: shardspread
{{- end }}

{{- define "shardspread.labels" -}}
{{ include "shardspread.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "shardspread.clusterMetadata" -}}
name: shardspread
labels:
  {{- include "shardspread.labels" . | nindent 2 }}
{{- end }}

{{- define "shardspread.metadata" -}}
name: shardspread
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "shardspread.labels" . | nindent 2 }}
{{- end }}

{{- define "shardspread.monitoringMetadata" -}}
{{ include "shardspread.metadata" . }}
  {{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}
