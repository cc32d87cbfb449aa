# Vault by an AppRole and PostgreSQL, both with a private CA, and the mine of one master.
pillar:
  configMap:
    name: pillar
config:
  vault:
    server: {url: "https://vault.example.com:8200"}
    auth: {method: approle, role_id: salt-master}
  postgres: {host: db.example.com, user: salt, db: postgres}
  ext_pillar:
    - postgres: ["SELECT name, value FROM settings WHERE minion = %s"]
vault:
  existingSecret: pillard-vault
  caSecret: private-ca
postgres:
  existingSecret: pillard-postgres
  caSecret: private-ca
pillard:
  mine_masters: [salt.example.com]
auth:
  existingSecret: pillard-auth
tls:
  existingSecret: pillard-tls
