valkey:
  maxmemory: {{ (grains.mem_total * 0.75) | int }}mb
firewall:
  open_ports: [6379]
