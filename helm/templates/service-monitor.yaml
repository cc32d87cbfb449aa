{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "pillard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "pillard.labels" (list . "server") | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  # The alert rules look for the job `pillard`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "pillard.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      {{- if .Values.tls.existingSecret }}
      scheme: https
      tlsConfig: {{ toJson .Values.serviceMonitor.tlsConfig }}
      {{- end }}
{{- end }}
