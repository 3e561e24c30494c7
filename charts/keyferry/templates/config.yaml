{{- with .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "keyferry.name" $ }}-config
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "keyferry.labels" $ | nindent 4 }}
data:
  config.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
