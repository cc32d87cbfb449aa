apiVersion: v1
kind: Service
metadata:
  name: {{ include "pillard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "server") | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "pillard.selector" (list . "server") | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.service.port }}
      targetPort: http
      appProtocol: {{ empty .Values.tls.existingSecret | ternary "http" "https" }}
