# docker compose up                          the server, on this host's NVIDIA GPUs
# docker compose --profile monitoring up     with Prometheus and Grafana
# docker compose up logitgate-cpu            without a GPU
#
# Settings go in a file named .env beside this one: see docs/deployment.md.
name: logitgate

x-server: &server
  env_file:
    - path: .env
      required: false
  environment:
    # Those without a value come from the shell or from .env.
    HF_TOKEN:
    LOGITGATE_API_KEYS:
    LOGITGATE_MODEL:
    # Inside the container. Outside, these two variables say where the port is published.
    LOGITGATE_HOST: 0.0.0.0
    LOGITGATE_PORT: 8000
  ports:
    - ${LOGITGATE_HOST:-127.0.0.1}:${LOGITGATE_PORT:-8000}:8000
  volumes:
    - cache:/home/vllm/.cache
  shm_size: 8gb # vLLM's processes talk through shared memory
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped # the server exits if its engine dies
  stop_grace_period: 1m # open requests get 30 seconds
  logging: &logging
    driver: local # it rotates, unlike the default

services:
  logitgate:
    <<: *server
    build:
      context: .
      target: gpu
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]

  logitgate-cpu:
    <<: *server
    profiles: [cpu]
    build:
      context: .
      target: cpu
    networks:
      default:
        aliases: [logitgate] # the name that Prometheus scrapes

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./configs/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus
    restart: unless-stopped
    logging: *logging

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:12.1.0
    depends_on: [prometheus]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./configs/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./configs/grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    restart: unless-stopped
    logging: *logging

volumes:
  cache:
  prometheus:
  grafana:
