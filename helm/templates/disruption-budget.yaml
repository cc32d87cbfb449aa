{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "pillard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "server") | nindent 4 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "pillard.selector" (list . "server") | nindent 6 }}
{{- end }}
