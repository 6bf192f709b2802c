# Two hubs on one Redis, behind one balancer at http://localhost:3000. See docs/install.md.
name: respire

x-hub: &hub
  build: .
  restart: unless-stopped
  environment:
    MERCURE_PUBLISHER_JWT_KEY: ${MERCURE_PUBLISHER_JWT_KEY:?set it in .env, see docs/install.md}
    MERCURE_SUBSCRIBER_JWT_KEY: ${MERCURE_SUBSCRIBER_JWT_KEY:?set it in .env, see docs/install.md}
    MERCURE_TRUSTED_ISSUERS: ${MERCURE_TRUSTED_ISSUERS:-https://localhost}
    MERCURE_EXTRA_DIRECTIVES: |
      resource_identifier ${MERCURE_PUBLIC_URL:-http://localhost:3000/.well-known/mercure}
      drain_timeout 5s
      ${MERCURE_EXTRA_DIRECTIVES:-}
    GLOBAL_OPTIONS: |
      servers {
        trusted_proxies static private_ranges
      }
    REDIS_URL: redis://redis:6379
  depends_on: [redis]
  stop_grace_period: 15s
  healthcheck:
    test:
      - CMD
      - deno
      - eval
      - --no-config
      - 'Deno.exit((await fetch("http://127.0.0.1:2019/mercure/health/ready")).ok ? 0 : 1)'
    interval: 5s
    start_period: 30s

services:
  hub-1: *hub
  hub-2: *hub

  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    volumes: ["history:/data"]

  balancer:
    image: nginx:stable-alpine
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["./docker/nginx.conf:/etc/nginx/nginx.conf:ro"]
    # nginx resolves the hubs' names once, so it restarts when Compose replaces one.
    depends_on:
      hub-1: { condition: service_healthy, restart: true }
      hub-2: { condition: service_healthy, restart: true }

volumes:
  history:
