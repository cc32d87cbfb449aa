# One replica, with tokens, and a ConfigMap that something else keeps up to date.
pillar:
  configMap:
    name: pillar
auth:
  existingSecret: pillard-auth
