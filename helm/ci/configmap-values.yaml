# One replica, with tokens over HTTPS, and a ConfigMap that something else keeps up to date.
pillar:
  configMap:
    name: pillar
auth:
  existingSecret: pillard-auth
tls:
  existingSecret: pillard-tls
