{{ saltenv }}:
  '*':
    - common
    - users
  'G@role:*':
    - packages
    - roles.{{ grains.get('role') }}
  backends:
    - match: nodegroup
    - backup
  '{{ grains.id }}':
    - match: list
    - ignore_missing: true
    - hosts.{{ grains.id }}
