# A shared volume, HTTPS on a load balancer, the autoscaler, and a Valkey that is there already.
pillar:
  volume:
    persistentVolumeClaim: {claimName: pillar}
  folder: current
config:
  pillar_merge_lists: true
configSecret: pillard-config
auth:
  existingSecret: pillard-auth
tls:
  existingSecret: pillard-tls
valkey:
  external:
    existingSecret: shared-valkey
autoscaling:
  enabled: true
service:
  type: LoadBalancer
