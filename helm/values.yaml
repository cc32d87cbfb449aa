# You must give a source under `pillar`, `auth` and `tls`. The chart holds no secret: each `existingSecret` names a
# Secret in the release's namespace, with the keys that its comment lists. ci/ has whole examples.

image:
  # Built from deploy/Dockerfile. For `#!py` files and custom modules, use the target `salt`.
  repository: pillard
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ""

# More than one needs Valkey.
replicaCount: 1

# Git can be combined with one of the other three, which become the root of the environment `base`.
pillar:
  git:
    # Without a password. For https, put `git_pillar_user` and `git_pillar_password` in `configSecret`.
    url: ""
    # It is served as the environment `base`. With __env__, each branch is an environment, and `main` is `base`.
    branch: main
    # The folder within the repository that has top.sls.
    root: ""
    # For ssh. Keys: ssh-privatekey, known_hosts.
    existingSecret: ""
  # Paths and their text, for a small tree without secrets. The chart makes a ConfigMap of them.
  # pillar_values.py prints this value for a directory.
  files: {}
  # A ConfigMap of your own, as in a pod's `configMap` volume: `name`, and `items` for files in folders.
  configMap: {}
  # Any volume source, such as `persistentVolumeClaim: {claimName: pillar}`. It is mounted read-only.
  volume: {}
  # The folder within that volume that has top.sls.
  folder: ""

# Keys of a Salt master configuration, such as `nodegroups`. Entries of `ext_pillar` follow `pillar.git`.
config: {}
# A Secret with more of them. Each key that ends in .conf is a file.
configSecret: ""
# pillard's own keys, such as `trusted_grains`. Those that the chart sets, and secrets, are refused here.
# A pod cannot read a master's cache, so a pillar that uses the mine needs `mine_masters`.
pillard: {}
# Declared grains, by minion.
inventory: {}

auth:
  # Key: token-secret, with one secret of at least 32 characters on each line.
  existingSecret: ""
  # The ids of revoked tokens.
  revokedTokens: []
  # Lets every pod that can connect read every pillar.
  none: false
webhook:
  # Key: webhook-secret. Without it, a push waits for the poll.
  existingSecret: ""
tls:
  # Keys: tls.crt, tls.key. pillard then serves HTTPS itself. Tokens need this or `none`.
  existingSecret: ""
  # Lets tokens and pillars cross the pod network in clear, as when a mesh encrypts it or an Ingress ends TLS.
  none: false
gpg:
  # Key: key.asc, from `gpg --armor --export-secret-keys`, without a passphrase.
  existingSecret: ""

# The address and the other settings go in `config.vault`, as the master has them.
vault:
  # Key: token, or secret-id for the method `approle`.
  existingSecret: ""
  # For a private CA. Key: ca.crt.
  caSecret: ""
# The address and the other settings go in `config.postgres`.
postgres:
  # Key: password.
  existingSecret: ""
  # For a private CA. Key: ca.crt. `config.postgres.sslmode` is then `verify-full` by default.
  caSecret: ""

valkey:
  # Runs one Valkey beside the replicas.
  enabled: false
  # For that one. Key: password.
  existingSecret: ""
  image: valkey/valkey:8
  # Without a volume, minions have to report their grains again after Valkey's pod is replaced.
  persistence:
    enabled: true
    size: 2Gi
    # The cluster's default if empty.
    storageClassName: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}
  external:
    # For a Valkey or Redis of your own. Key: url.
    existingSecret: ""

service:
  type: ClusterIP
  port: 8476
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  # `/hooks` alone lets a forge in, and nobody else.
  paths: [/]
  # A Secret with the host's certificate.
  tlsSecret: ""
  # Says that a load balancer in front ends TLS instead.
  tlsEndsElsewhere: false
  # Let requests wait for 330 s, and let hooks have 32 MiB. With `tls`, tell the controller that pillard speaks HTTPS.
  annotations: {}

# Needs Valkey, and takes the place of replicaCount.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  targetCPUUtilizationPercentage: 70

podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Lets only the replicas reach Valkey, and only `from` reach the replicas. It does not limit what the replicas
# connect to, such as git, Vault or PostgreSQL.
networkPolicy:
  enabled: false
  # Peers, as in a NetworkPolicy. Remember the ingress controller, Prometheus, and the masters that send their mine.
  from: []

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
  # With `tls`, as in a ServiceMonitor: the CA and the name on the certificate.
  tlsConfig: {}

# text or json
logFormat: json
# How long a replica that is told to stop still takes requests, while it is being taken out of the Service.
shutdownDelaySeconds: 5

# Enough for 10,000 minions; see docs/guides/operations.md.
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1536Mi}

# These meet the pod security level `restricted`. The image runs under any uid.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Replicas prefer different values of each of these node labels.
spreadOver: [kubernetes.io/hostname, topology.kubernetes.io/zone]
nodeSelector: {}
tolerations: []
affinity: {}
podAnnotations: {}
podLabels: {}

# As in a pod.
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
