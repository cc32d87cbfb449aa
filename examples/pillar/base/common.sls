# Every minion has this key, so `?key=a:b` shows that the service answers.
a:
  b: it works

environment: {{ saltenv }}
timezone: UTC
ntp:
  servers:
    - ntp.{{ grains.get('site', 'ams') }}.example.com
    - pool.ntp.org
firewall:
  open_ports: [22]
