image:
  # No image is published. Build one with `make image`, push it, and name it here.
  repository: shardspread
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Cluster-wide defaults and further presets, as `serve --config` takes them.
config: {}

# How long a violation must stand, and the pause between two moves in a workload.
repairAfter: 10m

webhook:
  timeoutSeconds: 5
  # For namespaces without the label shardspread.io/on-failure=fail. Those always fail closed.
  # Evictions always fail open.
  failurePolicy: Ignore

tls:
  # self-managed, cert-manager or secret.
  mode: self-managed
  # For `secret`: one with tls.crt, tls.key and ca.crt, for shardspread.NAMESPACE.svc.
  secretName: ""
  # For `cert-manager`: the issuer. If empty, the chart makes a CA of its own.
  issuerRef: {}

# The policy that confines what our account may write: auto (where the cluster has the API), true or false.
admissionPolicy: auto

# Also render the Namespace. For `helm template`; with `helm install`, use --create-namespace.
createNamespace: false

# Use "[::]" on an IPv6 cluster.
listenAddress: 0.0.0.0

log:
  level: info
  # text or json.
  format: text

monitoring:
  # These two need the Prometheus operator.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # Added to all three, for a Prometheus that selects by label.
  labels: {}

# Enough for 5,000 nodes and 150,000 pods: see docs/performance.md. A CPU limit would only add latency.
resources:
  requests:
    cpu: 50m
    memory: 64Mi
  limits:
    memory: 256Mi

priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
