# A trial: one replica, a small tree in the values, and no authentication.
auth:
  none: true
pillar:
  files:
    top.sls: |
      base:
        '*': [site.common]
    site/common.sls: |
      greeting: hello {{ grains.id }}
