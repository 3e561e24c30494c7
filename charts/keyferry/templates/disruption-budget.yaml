{{- if and .Values.podDisruptionBudget.enabled (gt (int .Values.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "keyferry.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "keyferry.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  {{- /* A missing right makes every replica unready, which must not block a drain. */}}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "keyferry.selectorLabels" . | nindent 6 }}
{{- end }}
