{{- if .Values.valkey.enabled }}
{{- $persistence := .Values.valkey.persistence -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "pillard.name" . }}-valkey
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "valkey") | nindent 4 }}
spec:
  selector:
    {{- include "pillard.selector" (list . "valkey") | nindent 4 }}
  ports:
    - {name: valkey, port: 6379, targetPort: valkey}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "pillard.name" . }}-valkey
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "valkey") | nindent 4 }}
spec:
  # A second one would not be a copy of the first.
  replicas: 1
  serviceName: {{ include "pillard.name" . }}-valkey
  selector:
    matchLabels:
      {{- include "pillard.selector" (list . "valkey") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "pillard.selector" (list . "valkey") | nindent 8 }}
    spec:
      {{- include "pillard.pod" . | nindent 6 }}
      containers:
        - name: valkey
          image: {{ quote .Values.valkey.image }}
          command: [bash, -ec]
          # The password goes in by standard input and in hex, so that no process list shows it and any character works.
          args:
            - |
              password=$(tr -d '\r\n' </etc/secrets/valkey/password | od -An -v -tx1 | tr -d '\n')
              : "${password:?is empty; fill in the key password of the Secret}"
              exec valkey-server - <<END
              requirepass "${password// /\\x}"
              dir /data
              appendonly yes
              appendfsync always
              save ""
              END
          ports:
            - {name: valkey, containerPort: 6379}
          readinessProbe:
            tcpSocket: {port: valkey}
            periodSeconds: 2
          securityContext: {{ toJson .Values.securityContext }}
          resources: {{ toJson .Values.valkey.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /etc/secrets/valkey, readOnly: true}
      volumes:
        - {name: secret, secret: {secretName: {{ quote .Values.valkey.existingSecret }}, defaultMode: 0440}}
        {{- if not $persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if $persistence.enabled }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ quote $persistence.size }}}}
        {{- with $persistence.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
  {{- end }}
{{- end }}
