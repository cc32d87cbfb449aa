# The example site on two replicas: docker compose up --build --detach
# It has no authentication, so it is published on loopback only. See docs/guides/containers.md.

x-restricted: &restricted
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-replica: &replica
  <<: *restricted
  build:
    context: .
    dockerfile: deploy/Dockerfile
    target: pillard
    args: [BUILD_IMAGE, BASE_IMAGE, PROFILE]
  command: [serve, --config, /site/master.yaml]
  environment:
    PILLARD_AUTH: none
    PILLARD_VALKEY: redis://valkey:6379
    # Time for the proxy's check to notice.
    PILLARD_SHUTDOWN_DELAY: 2s
  volumes:
    - ./examples:/site:ro
    # Each replica has a cache of its own.
    - /var/cache/pillard
  tmpfs: [/tmp]
  networks: [front, shared]
  stop_grace_period: 25s
  depends_on: [valkey]

services:
  pillard-1: *replica
  pillard-2: *replica

  valkey:
    <<: *restricted
    image: ${VALKEY_IMAGE:-valkey/valkey:8}
    command: [valkey-server, --protected-mode, "no", --appendonly, "yes", --appendfsync, always, --save, ""]
    user: valkey
    volumes: ["valkey:/data"]
    working_dir: /data
    networks: [shared]

  proxy:
    <<: *restricted
    image: ${PROXY_IMAGE:-haproxy:3.2}
    command: [haproxy, -W, -db, -f, /etc/proxy.cfg]
    user: haproxy
    volumes: ["./deploy/haproxy.cfg:/etc/proxy.cfg:ro"]
    ports: ["127.0.0.1:${PROXY_PORT:-8476}:8476"]
    networks: [front]
    depends_on: [pillard-1, pillard-2]

networks:
  front:
  shared:
    internal: true

volumes:
  valkey:
