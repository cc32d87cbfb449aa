{{- include "pillard.checks" . }}
{{- $secrets := include "pillard.secrets" . | fromYaml }}
{{- $pillarVolume := include "pillard.pillarVolume" . }}
{{- $scheme := empty .Values.tls.existingSecret | ternary "HTTP" "HTTPS" -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "pillard.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "pillard.labels" (list . "server") | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicaCount }}
  {{- end }}
  strategy:
    {{- if include "pillard.hasValkey" . }}
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
    {{- else }}
    # Without Valkey, an old and a new pod must not serve side by side.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "pillard.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "pillard.labels" (list . "server") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        # pillard reads its own keys at the start only.
        checksum/config: {{ include "pillard.master" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "pillard.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 25 }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.spreadOver }}
      topologySpreadConstraints:
        {{- range . }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "pillard.selector" (list $ "server") | nindent 14 }}
        {{- end }}
      {{- end }}
      {{- if .Values.gpg.existingSecret }}
      initContainers:
        - name: import-gpg-key
          {{- include "pillard.image" . | nindent 10 }}
          command: [sh, -c, 'mkdir -p -m 700 "$GNUPGHOME" && gpg --batch --import /etc/secrets/gpg/key.asc']
          env:
            - {name: GNUPGHOME, value: /run/gpg/keys}
          securityContext: {{ toJson .Values.securityContext }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: gpg-secret, mountPath: /etc/secrets/gpg, readOnly: true}
            - {name: gpg, mountPath: /run/gpg}
      {{- end }}
      containers:
        - name: pillard
          {{- include "pillard.image" . | nindent 10 }}
          args: [serve, --config, /etc/pillard/master.yaml, --listen, "0.0.0.0:8476", --log-format, {{ .Values.logFormat }}]
          env:
            - {name: PILLARD_CACHE_DIR, value: /var/cache/pillard/cache}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8476}
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 1
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          securityContext: {{ toJson .Values.securityContext }}
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/pillard, readOnly: true}
            - {name: cache, mountPath: /var/cache/pillard}
            - {name: tmp, mountPath: /tmp}
            {{- if $pillarVolume }}
            - {name: pillar, mountPath: /srv/pillar, readOnly: true}
            {{- end }}
            {{- range $name, $_ := $secrets }}
            - {name: {{ $name }}-secret, mountPath: /etc/secrets/{{ $name }}, readOnly: true}
            {{- end }}
            {{- if $secrets.git }}
            - {name: git-secret, mountPath: /home/pillard/.ssh, readOnly: true}
            {{- end }}
            {{- if .Values.gpg.existingSecret }}
            - {name: gpg, mountPath: /run/gpg}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ include "pillard.name" . }}}}
        - {name: cache, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with $pillarVolume }}
        - name: pillar
          {{- nindent 10 . }}
        {{- end }}
        {{- range $name, $secret := $secrets }}
        - name: {{ $name }}-secret
          secret:
            secretName: {{ quote $secret }}
            defaultMode: 0440
            {{- if hasSuffix "-ca" $name }}
            # The Secret may also hold the server's private key, which must stay out of this pod.
            items: [{key: ca.crt, path: ca.crt}]
            {{- end }}
        {{- end }}
        {{- with .Values.gpg.existingSecret }}
        - {name: gpg-secret, secret: {secretName: {{ quote . }}, defaultMode: 0440}}
        - {name: gpg, emptyDir: {medium: Memory, sizeLimit: 16Mi}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
