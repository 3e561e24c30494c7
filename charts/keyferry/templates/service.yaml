apiVersion: v1
kind: Service
metadata:
  name: {{ include "keyferry.name" . }}-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "keyferry.labels" . | nindent 4 }}
spec:
  clusterIP: None
  {{- /* An unready replica's metrics say which watch is failing. */}}
  publishNotReadyAddresses: true
  selector:
    {{- include "keyferry.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "keyferry.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge dict (.Values.serviceMonitor.labels | default dict) (include "keyferry.labels" . | fromYaml) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "keyferry.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
