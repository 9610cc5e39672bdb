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

{{/* Private GKE lets its control plane reach 10250, which on a node's own network is the kubelet's. */}}
{{- define "shardspread.port" -}}
{{ .Values.webhook.port | default (ternary 10260 10250 .Values.hostNetwork) | int }}
{{- end }}

{{/* Without the first annotation AKS rewrites the namespaceSelector, and the next upgrade conflicts with it. */}}
{{- define "shardspread.webhookMetadata" -}}
{{- $annotations := dict "admissions.enforcer/disabled" "true" }}
{{- if eq .Values.tls.mode "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/shardspread" .Release.Namespace) }}
{{- end }}
{{- include "shardspread.clusterMetadata" . }}
annotations:
  {{- mergeOverwrite $annotations .Values.webhook.annotations | toYaml | nindent 2 }}
{{- end }}

{{/* `helm template` knows no kinds, so it goes by the version. Empty for no. */}}
{{- define "shardspread.hasPolicy" -}}
{{- $isServed := or (.Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy") (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $wish := toString .Values.admissionPolicy }}
{{- if or (eq $wish "true") (and (eq $wish "auto") $isServed) }}yes{{ end }}
{{- end }}

{{/* Empty for none. */}}
{{- define "shardspread.priorityClassName" -}}
{{ .Values.priorityClassName | default (ternary "shardspread" "" .Values.createPriorityClass) }}
{{- end }}
