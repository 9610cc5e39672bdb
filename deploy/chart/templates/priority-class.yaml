{{- if and .Values.createPriorityClass (not .Values.priorityClassName) }}
# GKE allows the built-in system classes only in kube-system, so this is a class of our own.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "shardspread.clusterMetadata" . | nindent 2 }}
description: Keeps shardspread's pods from being preempted, or evicted early when a node is short of memory.
# The highest value that is not reserved for the system classes.
value: 1000000000
# A preemption is a plain delete, which would take a database pod past every guard.
preemptionPolicy: Never
{{- end }}
