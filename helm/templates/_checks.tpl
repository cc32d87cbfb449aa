{{/* Refuses a set-up that would give stale answers, or expose secrets. */}}
{{- define "pillard.checks" -}}
{{- $v := .Values }}
{{- $roots := compact (list $v.pillar.files $v.pillar.configMap $v.pillar.volume) }}
{{- $hasTokens := or $v.auth.existingSecret $v.pillard.minion_keys }}
{{- $vault := $v.config.vault | default dict }}
{{- $postgres := $v.config.postgres | default dict }}

{{- if and (or (gt (int $v.replicaCount) 1) $v.autoscaling.enabled) (not (include "pillard.hasValkey" .)) }}
  {{- fail "several replicas without Valkey would give stale answers; set valkey.enabled or valkey.external.existingSecret" }}
{{- else if gt (int $v.autoscaling.minReplicas) (int $v.autoscaling.maxReplicas) }}
  {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas; lower it" }}
{{- else if and $v.valkey.enabled $v.valkey.external.existingSecret }}
  {{- fail "valkey.enabled and valkey.external.existingSecret name two Valkeys; keep one" }}
{{- else if and $v.valkey.enabled (not $v.valkey.existingSecret) }}
  {{- fail "whoever can write to Valkey can give a minion any grains; set valkey.existingSecret to a Secret with the key password" }}

{{- else if not (or $hasTokens $v.auth.none) }}
  {{- fail "any pod could read every pillar; set auth.existingSecret to a Secret with the key token-secret, or say auth.none" }}
{{- else if and $hasTokens $v.auth.none }}
  {{- fail "auth.none is set, but auth.existingSecret or pillard.minion_keys turns authentication on; remove one" }}
{{- else if and $v.auth.none (or $v.ingress.enabled (ne $v.service.type "ClusterIP")) }}
  {{- fail "with auth.none, an Ingress or a Service beyond the cluster would publish every pillar; set auth.existingSecret" }}
{{- else if and $hasTokens (not (or $v.tls.existingSecret $v.tls.none)) }}
  {{- fail "tokens and pillars would cross the pod network in clear; set tls.existingSecret to a Secret with tls.crt and tls.key, or say tls.none" }}
{{- else if and $v.tls.existingSecret $v.tls.none }}
  {{- fail "tls.none is set, but tls.existingSecret turns HTTPS on; remove one" }}
{{- else if and $v.ingress.enabled (not (or $v.ingress.tlsSecret $v.ingress.tlsEndsElsewhere)) }}
  {{- fail "tokens and pillars would cross the Ingress in clear; set ingress.tlsSecret, or say ingress.tlsEndsElsewhere" }}
{{- else if and $v.ingress.enabled (not $v.ingress.host) }}
  {{- fail "the Ingress has no name; set ingress.host" }}

{{- else if not (or $roots $v.pillar.git.url $v.config.ext_pillar $v.config.pillar_roots $v.configSecret) }}
  {{- fail "there is no pillar; set pillar.git.url, pillar.files, pillar.configMap or pillar.volume" }}
{{- else if gt (len $roots) 1 }}
  {{- fail "pillar.files, pillar.configMap and pillar.volume are mounted at one place; keep one" }}
{{- else if regexMatch "^https?://[^/]*@" $v.pillar.git.url }}
  {{- fail "pillar.git.url holds a login, which would be stored in a ConfigMap; put git_pillar_user and git_pillar_password in configSecret" }}
{{- else if regexMatch `://[^/" ]*:[^/" ]*@|[_"]pass(word|phrase)":` (toJson $v.config) }}
  {{- fail "config holds a secret, which would be stored in a ConfigMap; move it to configSecret" }}
{{- else if hasKey $v.config "pillard" }}
  {{- fail "config.pillard would bypass the chart's checks; move its keys to pillard" }}

{{- else if and $v.vault.caSecret (not $vault) }}
  {{- fail "vault.caSecret adds to config.vault, which is empty; put Vault's settings there" }}
{{- else if and $v.vault.caSecret (or (hasKey $vault "verify") (hasKey ($vault.server | default dict) "verify")) }}
  {{- fail "vault.caSecret and verify in config.vault both say whom to trust; keep one" }}
{{- else if and $v.postgres.caSecret (not $postgres) }}
  {{- fail "postgres.caSecret adds to config.postgres, which is empty; put the database's settings there" }}
{{- else if and $v.postgres.caSecret $postgres.sslrootcert }}
  {{- fail "postgres.caSecret and config.postgres.sslrootcert both say whom to trust; keep one" }}
{{- end }}

{{- range $source, $credentials := dict "vault" (list ($vault.auth).token ($vault.auth).secret_id) "postgres" (list $postgres.pass) }}
  {{- range compact $credentials }}
    {{- if not (hasPrefix "sdb://" (toString .)) }}
      {{- fail (printf "config.%s holds a secret, which would be stored in a ConfigMap; move it to %s.existingSecret" $source $source) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- range $v.extraVolumeMounts }}
  {{- if and (or .subPath .subPathExpr) (or (hasPrefix "/srv/pillar" .mountPath) $v.config.pillar_roots $v.config.ext_pillar) }}
    {{- fail "Kubernetes never updates a subPath mount, so a part of the pillar could go stale; mount the whole volume" }}
  {{- end }}
{{- end }}
{{- end }}
