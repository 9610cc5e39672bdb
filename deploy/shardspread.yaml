---
# Source: shardspread/templates/priority-class.yaml
# GKE allows the built-in system classes only in kube-system, so this is a class of our own.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: shardspread
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
description: Keeps shardspread's pods from being preempted, or evicted early when a node is short of memory.
# The highest value that is not reserved for the system classes.
value: 1000000000
# A preemption is a plain delete, which would take a database pod past every guard.
preemptionPolicy: Never

---
# Source: shardspread/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "shardspread"
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
    pod-security.kubernetes.io/enforce: restricted

---
# Source: shardspread/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: shardspread
  namespace: "shardspread"
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: shardspread
---
# Source: shardspread/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: shardspread
  namespace: "shardspread"
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
---
# Source: shardspread/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: shardspread
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
rules:
  - apiGroups: [""]
    resources: [nodes, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch]
  - apiGroups: [eks.amazonaws.com]
    resources: [nodeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [statefulsets, deployments, replicasets]
    verbs: [get, list, watch]
  - apiGroups: [acid.zalan.do]
    resources: [postgresqls]
    verbs: [get, list, watch]
  - apiGroups: [clickhouse-keeper.altinity.com]
    resources: [clickhousekeeperinstallations]
    verbs: [get, list, watch]
  - apiGroups: [clickhouse.altinity.com]
    resources: [clickhouseinstallations]
    verbs: [get, list, watch]
  - apiGroups: [clickhouse.com]
    resources: [clickhouseclusters, keeperclusters]
    verbs: [get, list, watch]
  - apiGroups: [core.strimzi.io]
    resources: [strimzipodsets]
    verbs: [get, list, watch]
  - apiGroups: [db.ibm.com]
    resources: [redisclusters]
    verbs: [get, list, watch]
  - apiGroups: [postgres-operator.crunchydata.com]
    resources: [postgresclusters]
    verbs: [get, list, watch]
  - apiGroups: [postgresql.cnpg.io]
    resources: [clusters]
    verbs: [get, list, watch]
  - apiGroups: [redis.redis.opstreelabs.in]
    resources: [redisclusters]
    verbs: [get, list, watch]
  - apiGroups: [valkey.io]
    resources: [valkeyclusters]
    verbs: [get, list, watch]
  - apiGroups: [workloads.kubeblocks.io]
    resources: [instancesets]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [shardspread]
    verbs: [get, patch]
---
# Source: shardspread/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shardspread
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: shardspread}
subjects:
  - kind: ServiceAccount
    name: shardspread
    namespace: "shardspread"
---
# Source: shardspread/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: shardspread
  namespace: "shardspread"
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
rules:
  # One for the election, one for each shard that has just had an eviction, and one for each live layout.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [shardspread-waits]
    verbs: [list, watch, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [shardspread-ca]
    verbs: [get, create, patch, update]
---
# Source: shardspread/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: shardspread
  namespace: "shardspread"
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: shardspread}
subjects:
  - kind: ServiceAccount
    name: shardspread
    namespace: "shardspread"

---
# Source: shardspread/templates/deployment.yaml
apiVersion: v1
kind: Service
metadata:
  name: shardspread
  namespace: "shardspread"
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    app.kubernetes.io/name: shardspread
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}

---
# Source: shardspread/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shardspread
  namespace: "shardspread"
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: shardspread
  template:
    metadata:
      labels:
        app.kubernetes.io/name: shardspread
        app.kubernetes.io/version: "0.3.0"
    spec:
      serviceAccountName: shardspread
      # A Service named shardspread would set SHARDSPREAD_* variables, which is how flags are read.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      # The image names its user. OpenShift chooses another, and refuses one that is fixed here.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      # Unlike anti-affinity, this also fits a cluster of one node, and a rollout with no node to spare.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: shardspread
        - topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: shardspread
      priorityClassName: "shardspread"
      containers:
        - name: shardspread
          image: "shardspread:0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --listen=0.0.0.0:10250
            - --admin-listen=0.0.0.0:8080
            - --repair-after=10m
            - "--log-level=info"
            - --log-format=text
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: https, containerPort: 10250}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 3
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
---
# Source: shardspread/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: shardspread
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: pods.shardspread.io
    failurePolicy: Ignore
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: shardspread
        namespace: "shardspread"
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
          values: [kube-system, "shardspread"]
        - key: shardspread.io/on-failure
          operator: NotIn
          values: [fail, Fail, FAIL]
  - name: strict.pods.shardspread.io
    failurePolicy: Fail
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: shardspread
        namespace: "shardspread"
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
          values: [kube-system, "shardspread"]
        - key: shardspread.io/on-failure
          operator: In
          values: [fail, Fail, FAIL]
---
# Source: shardspread/templates/webhook.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: shardspread
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
  annotations:
    admissions.enforcer/disabled: "true"
webhooks:
  - name: evictions.shardspread.io
    # Never Fail: kubectl drain gives up at the first error, and the budgets guard while we are down.
    failurePolicy: Ignore
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: shardspread
        namespace: "shardspread"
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
          values: [kube-system, "shardspread"]
  - name: rollouts.shardspread.io
    # Never Fail: a rollout may be the very change that brings shardspread back.
    failurePolicy: Ignore
    timeoutSeconds: 5
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    clientConfig:
      service:
        name: shardspread
        namespace: "shardspread"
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
          values: [kube-system, "shardspread"]

---
# Source: shardspread/templates/policy.yaml
# RBAC cannot say "only these labels" or "only in these namespaces".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shardspread
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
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
      expression: request.userInfo.username == 'system:serviceaccount:shardspread:shardspread'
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
# Source: shardspread/templates/policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shardspread
  labels:
    app.kubernetes.io/name: shardspread
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: shardspread
  validationActions: [Deny]
