# export ARMTAP_PROXY_AUTH=armtap:$(openssl rand -hex 16) ARMTAP_USER=$(id -u):$(id -g)
# docker compose up -d
# TERRAFORM_DIR=../infra docker compose run --rm terraform apply
services:
  armtap:
    build: .
    image: armtap
    command: ["serve"]
    # Your own id, so that it may write the bundle into certs/.
    user: ${ARMTAP_USER:-1000:1000}
    environment:
      ARMTAP_DATA_DIR: /data/armtap
      ARMTAP_LISTEN: 0.0.0.0:8480
      ARMTAP_API_LISTEN: 0.0.0.0:8481
      ARMTAP_API_ALLOW_HOST: armtap
      ARMTAP_CA_BUNDLE: /certs/ca-bundle.pem
      # Other containers can reach the proxy, so armtap will not start without this.
      ARMTAP_PROXY_AUTH: ${ARMTAP_PROXY_AUTH:-}
    ports:
      - 127.0.0.1:8480:8480
      - 127.0.0.1:8481:8481
    volumes:
      - data:/data
      - ./certs:/certs
    healthcheck:
      test: ["CMD", "curl", "-sSf", "--noproxy", "*", "http://127.0.0.1:8481/healthz"]
      interval: 10s
      timeout: 3s
      start_period: 30s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
    restart: unless-stopped

  terraform:
    profiles: [terraform]
    image: hashicorp/terraform:1.11
    user: ${ARMTAP_USER:-1000:1000}
    working_dir: /workspace
    depends_on:
      armtap:
        condition: service_healthy
    environment:
      HTTPS_PROXY: http://${ARMTAP_PROXY_AUTH:-}@armtap:8480
      SSL_CERT_FILE: /certs/ca-bundle.pem
      ARM_CLIENT_ID: ${ARM_CLIENT_ID:-}
      ARM_CLIENT_SECRET: ${ARM_CLIENT_SECRET:-}
      ARM_SUBSCRIPTION_ID: ${ARM_SUBSCRIPTION_ID:-}
      ARM_TENANT_ID: ${ARM_TENANT_ID:-}
    volumes:
      - ./certs:/certs:ro
      - ${TERRAFORM_DIR:-./terraform}:/workspace

volumes:
  data:
