include:
  - roles.database_login

postgres:
  shared_buffers: {{ grains.mem_total // 4 }}MB
  max_connections: 200
firewall:
  open_ports: [5432]
