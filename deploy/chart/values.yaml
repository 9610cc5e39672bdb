image:
  # A release's chart names its own image. From a checkout, build one with `make image`, push it, and name it here.
  repository: shardspread
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

replicas: 2

# Cluster-wide defaults, further presets and further temporary taints, as `serve --config` takes them.
config: {}

# How long a violation must stand, and the pause between two moves in a workload.
repairAfter: 10m

webhook:
  timeoutSeconds: 5
  # For namespaces without the label shardspread.io/on-failure=fail. Those always fail closed.
  # Evictions and rollouts always fail open.
  failurePolicy: Ignore
  # The replicas' own port. 0 means 10250, or 10260 with hostNetwork.
  port: 0
  # Calls from a pod's address are refused, unless the pod is in kube-system, on the host's network, or in one of
  # these namespaces. List that of a proxy through which the API server calls. ["*"] refuses none.
  callerNamespaces: []
  # For both webhook configurations, beside admissions.enforcer/disabled, which AKS needs.
  annotations: {}

# For health and metrics.
adminPort: 8080

# For a control plane that cannot reach pod addresses, as on EKS with an overlay network.
hostNetwork: false

networkPolicy:
  enabled: false
  # NetworkPolicy peers for each port. An empty list admits any, as few clusters can select their API server.
  webhookFrom: []
  adminFrom: []

# Merged over the defaults, which meet the restricted profile and name no user.
podSecurityContext: {}
securityContext: {}

tls:
  # self-managed, cert-manager or secret.
  mode: self-managed
  # For `secret`: one with tls.crt, tls.key and ca.crt, for shardspread.NAMESPACE.svc.
  secretName: ""
  # For `cert-manager`: the issuer. If empty, the chart makes a CA of its own.
  issuerRef: {}

# The policy that confines what our account may write: auto (from Kubernetes 1.30), true or false.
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

# Make the PriorityClass "shardspread" for our pods, unless priorityClassName names another.
createPriorityClass: true
priorityClassName: ""
nodeSelector: {}
tolerations: []
podAnnotations: {}
