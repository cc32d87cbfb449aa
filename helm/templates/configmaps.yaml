apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pillard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "server") | nindent 4 }}
data:
  master.yaml: |
    {{- include "pillard.master" . | nindent 4 }}
  inventory.json: {{ toJson .Values.inventory | quote }}
  revoked-tokens: {{ join "\n" .Values.auth.revokedTokens | quote }}
{{- if .Values.pillar.files }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "pillard.name" . }}-pillar
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "server") | nindent 4 }}
# Helm sends an object as YAML, which cannot carry a byte order mark or a control character in `data`.
binaryData:
  {{- range $path, $text := .Values.pillar.files }}
  {{ include "pillard.fileKey" $path }}: {{ b64enc $text | quote }}
  {{- end }}
{{- end }}
