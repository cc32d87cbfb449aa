apiVersion: v1
kind: Pod
metadata:
  name: {{ include "pillard.name" . }}-test
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "test") | nindent 4 }}
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "pillard.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: test
      {{- include "pillard.image" . | nindent 6 }}
      env:
        - {name: HOST, value: {{ include "pillard.name" . }}}
        - {name: PORT, value: {{ quote .Values.service.port }}}
      command: [bash, -exc]
      args:
        - |
          get() {
            {{- if .Values.tls.existingSecret }}
            printf 'GET %s HTTP/1.0\r\n\r\n' "$1" | openssl s_client -quiet -connect "$HOST:$PORT" 2>/dev/null
            {{- else }}
            { printf 'GET %s HTTP/1.0\r\n\r\n' "$1" >&3 && cat <&3; } 3<>"/dev/tcp/$HOST/$PORT"
            {{- end }}
          }
          get /readyz | grep '^HTTP/1.. 200'
          {{- if include "pillard.hasValkey" . }}
          get /metrics | grep '^pillard_valkey_up 1'
          {{- end }}
      securityContext: {{ toJson .Values.securityContext }}
