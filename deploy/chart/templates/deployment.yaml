{{- $hasFiles := ne .Values.tls.mode "self-managed" }}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if .Values.config }}
{{- $_ := set $annotations "checksum/config" (toYaml .Values.config | sha256sum) }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: shardspread-config
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "shardspread.labels" . | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new replica needs its ports, and there may be no node to spare.
    rollingUpdate: {maxUnavailable: 1, maxSurge: 0}
    {{- else }}
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- end }}
  selector:
    matchLabels:
      {{- include "shardspread.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "shardspread.labels" . | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: shardspread
      # A Service named shardspread would set SHARDSPREAD_* variables, which is how flags are read.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      # The image names its user. OpenShift chooses another, and refuses one that is fixed here.
      securityContext:
        {{- $ofPod := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
        {{- mergeOverwrite $ofPod .Values.podSecurityContext | toYaml | nindent 8 }}
      # Unlike anti-affinity, this also fits a cluster of one node, and a rollout with no node to spare.
      topologySpreadConstraints:
        {{- range $key, $when := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $when }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "shardspread.selector" $ | nindent 14 }}
        {{- end }}
      {{- range $field, $value := dict "imagePullSecrets" .Values.image.pullSecrets "nodeSelector" .Values.nodeSelector "priorityClassName" (include "shardspread.priorityClassName" .) "tolerations" .Values.tolerations }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      containers:
        - name: shardspread
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --listen={{ .Values.listenAddress }}:{{ include "shardspread.port" . }}
            - --admin-listen={{ .Values.listenAddress }}:{{ .Values.adminPort | int }}
            - --repair-after={{ .Values.repairAfter }}
            - {{ printf "--log-level=%s" .Values.log.level | quote }}
            - --log-format={{ .Values.log.format }}
            {{- with .Values.webhook.callerNamespaces }}
            - {{ printf "--caller-namespaces=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.config }}
            - --config=/etc/shardspread/config/config.yaml
            {{- end }}
            {{- if $hasFiles }}
            - --tls-cert=/etc/shardspread/tls/tls.crt
            - --tls-key=/etc/shardspread/tls/tls.key
            {{- end }}
            {{- if eq .Values.tls.mode "secret" }}
            - --tls-ca=/etc/shardspread/tls/ca.crt
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: https, containerPort: {{ include "shardspread.port" . }}}
            - {name: admin, containerPort: {{ .Values.adminPort | int }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- $ofContainer := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
            {{- mergeOverwrite $ofContainer .Values.securityContext | toYaml | nindent 12 }}
          {{- if or $hasFiles .Values.config }}
          volumeMounts:
            {{- if .Values.config }}
            - {name: config, mountPath: /etc/shardspread/config, readOnly: true}
            {{- end }}
            {{- if $hasFiles }}
            - {name: tls, mountPath: /etc/shardspread/tls, readOnly: true}
            {{- end }}
      volumes:
        {{- if .Values.config }}
        - name: config
          configMap: {name: shardspread-config}
        {{- end }}
        {{- if $hasFiles }}
        - name: tls
          secret:
            secretName: {{ eq .Values.tls.mode "secret" | ternary .Values.tls.secretName "shardspread-tls" | quote }}
        {{- end }}
          {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "shardspread.selector" . | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "shardspread.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "shardspread.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
