{{/* Short enough to take a suffix such as -valkey. */}}
{{- define "pillard.name" -}}
{{- $own := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) }}
{{- .Values.fullnameOverride | default $own | trunc 45 | trimSuffix "-" }}
{{- end }}

{{/* Takes the context and a component. */}}
{{- define "pillard.selector" -}}
{{- $root := first . -}}
app.kubernetes.io/name: {{ $root.Chart.Name }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "pillard.labels" -}}
{{- $root := first . }}
{{- include "pillard.selector" . }}
app.kubernetes.io/version: {{ $root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $root.Release.Service }}
helm.sh/chart: {{ printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "pillard.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* What every pod of the chart has. */}}
{{- define "pillard.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{ toJson .Values.podSecurityContext }}
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "pillard.hasValkey" -}}
{{- if or .Values.valkey.enabled .Values.valkey.external.existingSecret }}true{{ end }}
{{- end }}

{{/* The source of the volume that has the pillar, if there is one. */}}
{{- define "pillard.pillarVolume" -}}
{{- with .Values.pillar }}
{{- if .files -}}
configMap:
  name: {{ include "pillard.name" $ }}-pillar
  items:
    {{- range $path, $_ := .files }}
    - {key: {{ include "pillard.fileKey" $path }}, path: {{ quote $path }}}
    {{- end }}
{{- else if .configMap -}}
configMap: {{ toJson .configMap }}
{{- else if .volume }}
{{- toYaml .volume }}
{{- end }}
{{- end }}
{{- end }}

{{/* A ConfigMap's key cannot hold a slash. */}}
{{- define "pillard.fileKey" -}}
{{ printf "%s-%s" (sha256sum . | trunc 8) (regexReplaceAll "[^-._a-zA-Z0-9]" . "_") | quote }}
{{- end }}

{{/* Each Secret in use, by the folder that it is mounted at. */}}
{{- define "pillard.secrets" -}}
{{- $valkey := .Values.valkey.enabled | ternary .Values.valkey.existingSecret .Values.valkey.external.existingSecret }}
{{- $secrets := dict "config" .Values.configSecret "git" .Values.pillar.git.existingSecret "valkey" $valkey }}
{{- $_ := merge $secrets (dict "vault-ca" .Values.vault.caSecret "postgres-ca" .Values.postgres.caSecret) }}
{{- range list "auth" "webhook" "tls" "vault" "postgres" }}
{{- $_ := set $secrets . (get $.Values .).existingSecret }}
{{- end }}
{{- range $name, $secret := $secrets }}
{{- if $secret }}
{{ $name }}: {{ quote $secret }}
{{- end }}
{{- end }}
{{- end }}
