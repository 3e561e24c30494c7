{{- if .Values.dashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "keyferry.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict (.Values.dashboard.labels | default dict) (include "keyferry.labels" . | fromYaml) | toYaml | nindent 4 }}
data:
  keyferry.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
