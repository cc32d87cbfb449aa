{% from 'lib/os.jinja' import os %}
include:
  - roles.database_login

nginx:
  port: 80
  user: {{ os.web_user }}
  workers: {{ grains.num_cpus * 2 }}
firewall:
  open_ports: [80, 443]
