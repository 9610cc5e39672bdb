{{- if eq .Values.tls.mode "cert-manager" }}
{{- if not .Values.tls.issuerRef }}
# A lasting CA, so that the bundle does not change each time the serving certificate does.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: shardspread-root
  namespace: {{ .Release.Namespace | quote }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: shardspread-root
  namespace: {{ .Release.Namespace | quote }}
spec:
  isCA: true
  commonName: shardspread CA
  secretName: shardspread-root
  duration: 87600h
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {name: shardspread-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
spec:
  ca: {secretName: shardspread-root}
---
{{- end }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
spec:
  secretName: shardspread-tls
  dnsNames: [shardspread.{{ .Release.Namespace }}.svc]
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "name" "shardspread") | toJson }}
{{- end }}
