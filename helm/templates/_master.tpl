{{/* The master configuration: the user's keys, with those that follow from the other values. */}}
{{- define "pillard.master" -}}
{{- $v := .Values }}
{{- $name := include "pillard.name" . }}
{{- $config := deepCopy $v.config }}
{{- $own := deepCopy $v.pillard }}

{{- if not (hasKey $config "pillar_roots") }}
  {{- $root := printf "/srv/pillar/%s" $v.pillar.folder | clean }}
  {{- $_ := set $config "pillar_roots" (empty (include "pillard.pillarVolume" .) | ternary dict (dict "base" (list $root))) }}
{{- end }}
{{- with $git := $v.pillar.git }}
  {{- if $git.url }}
    {{- $options := eq $git.branch "__env__" | ternary (list (dict "base" ($config.git_pillar_base | default "main"))) (list (dict "env" "base")) }}
    {{- if $git.root }}{{ $options = append $options (dict "root" $git.root) }}{{ end }}
    {{- if $git.existingSecret }}{{ $options = append $options (dict "privkey" "/etc/secrets/git/ssh-privatekey") }}{{ end }}
    {{- $remote := dict (printf "%s %s" $git.branch $git.url) $options }}
    {{- $_ := set $config "ext_pillar" (prepend ($config.ext_pillar | default list) (dict "git" (list $remote))) }}
  {{- end }}
{{- end }}
{{- if $v.configSecret }}{{ $_ := set $config "default_include" "/etc/secrets/config/*.conf" }}{{ end }}
{{- if $v.gpg.existingSecret }}{{ $_ := set $config "gpg_keydir" "/run/gpg/keys" }}{{ end }}
{{- if $v.vault.caSecret }}
  {{- $_ := merge $config (dict "vault" (dict "server" (dict "verify" "/etc/secrets/vault-ca/ca.crt"))) }}
{{- end }}
{{- if $v.postgres.caSecret }}
  {{- $_ := merge $config (dict "postgres" (dict "sslrootcert" "/etc/secrets/postgres-ca/ca.crt" "sslmode" "verify-full")) }}
{{- end }}

{{- $_ := set $own "shutdown_delay" (printf "%ds" (int $v.shutdownDelaySeconds)) }}
{{- if $v.inventory }}{{ $_ := set $own "inventory" "inventory.json" }}{{ end }}
{{- if $v.auth.none }}
  {{- $inNamespace := printf "%s.%s" $name .Release.Namespace }}
  {{- $hosts := list $name $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.cluster.local" $inNamespace) }}
  {{- $_ := set $own "allowed_hosts" (concat $hosts ($own.allowed_hosts | default list)) }}
  {{- $_ := set $own "auth" "none" }}
{{- else }}
  {{- $_ := set $own "revoked_tokens" "revoked-tokens" }}
{{- end }}
{{- if $v.auth.existingSecret }}{{ $_ := set $own "token_secret_file" "/etc/secrets/auth/token-secret" }}{{ end }}
{{- if $v.webhook.existingSecret }}{{ $_ := set $own "webhook_secret_file" "/etc/secrets/webhook/webhook-secret" }}{{ end }}
{{- if $v.tls.existingSecret }}
  {{- $_ := merge $own (dict "tls_cert" "/etc/secrets/tls/tls.crt" "tls_key" "/etc/secrets/tls/tls.key") }}
{{- end }}
{{- if $v.tls.none }}{{ $_ := set $own "tls" "none" }}{{ end }}
{{- if $v.vault.existingSecret }}
  {{- /* pillard reads only the file that `vault:auth:method` needs, so the Secret may lack the other. */}}
  {{- $_ := merge $own (dict "vault_token_file" "/etc/secrets/vault/token" "vault_secret_id_file" "/etc/secrets/vault/secret-id") }}
{{- end }}
{{- if $v.postgres.existingSecret }}{{ $_ := set $own "postgres_password_file" "/etc/secrets/postgres/password" }}{{ end }}
{{- if $v.valkey.enabled }}
  {{- $_ := set $own "valkey" (printf "redis://%s-valkey:6379" $name) }}
  {{- $_ := set $own "valkey_password_file" "/etc/secrets/valkey/password" }}
{{- else if $v.valkey.external.existingSecret }}
  {{- $_ := set $own "valkey_file" "/etc/secrets/valkey/url" }}
{{- end }}

{{- set $config "pillard" $own | toYaml }}
{{- end }}
