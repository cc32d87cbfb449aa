{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "pillard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "server") | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pillard.selector" (list . "server") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      from:
        - podSelector:
            matchLabels:
              {{- include "pillard.selector" (list . "test") | nindent 14 }}
        {{- with .Values.networkPolicy.from }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- if .Values.valkey.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "pillard.name" . }}-valkey
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "valkey") | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "pillard.selector" (list . "valkey") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: valkey}]
      from:
        - podSelector:
            matchLabels:
              {{- include "pillard.selector" (list . "server") | nindent 14 }}
{{- end }}
{{- end }}
