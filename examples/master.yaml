# A Salt master configuration. pillard adds only the `pillard:` section, which Salt ignores.
pillar_roots:
  base:
    - pillar/base
  # dev overrides a few files, and takes the rest from base.
  dev:
    - pillar/dev
    - pillar/base

# For minions that ask for no other.
pillarenv: base
pillar_merge_lists: true

nodegroups:
  backends: G@role:db or G@role:cache

pillard:
  inventory: inventory.yaml
  # The inventory alone gives these, so no minion can claim a role to get its secrets.
  trusted_grains: [role, site]
  # A listed minion has no other grains, so it needs no report.
  inventory_complete: true
