# The scaled deployment: POSTGRES_PASSWORD=... docker compose -f deploy/compose.yaml up
x-monstrum: &monstrum
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 40s
  environment:
    DATABASE_URL: postgres://monstrum:${POSTGRES_PASSWORD:?}@postgres/monstrum
    REDIS_URL: redis://redis/0
    MONSTRUM_PUBLIC_URL: ${MONSTRUM_PUBLIC_URL:-http://127.0.0.1:8000}
  volumes: [data:/data]
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_started}

services:
  web:
    <<: *monstrum
    command: monstrum web --host 0.0.0.0
    ports: ["127.0.0.1:8000:8000"]
  worker:
    <<: *monstrum
    command: monstrum worker
  beat:
    <<: *monstrum
    command: monstrum beat
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment: {POSTGRES_USER: monstrum, POSTGRES_PASSWORD: "${POSTGRES_PASSWORD:?}"}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck: {test: "pg_isready -h 127.0.0.1 -U monstrum", interval: 2s, retries: 30}
  redis:
    image: redis:7
    restart: unless-stopped
    command: redis-server --save ""

volumes:
  data:
  postgres:
