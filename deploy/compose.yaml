# Every engine on one machine, sharing nothing but S3. RUNBOOK.md has the commands.
name: resnet-tw

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:?run make-secrets.sh}
  AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:?run make-secrets.sh}

x-s3: &s3
  <<: *credentials
  AWS_DEFAULT_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  AWS_ENDPOINT_URL: http://s3:8333

x-ray: &ray
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?run make-secrets.sh}

x-dask: &dask
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /run/secrets/dask.key
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /run/secrets/dask.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /run/secrets/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /run/secrets/dask.key

x-service: &service
  image: resnet-tw:cpu
  pull_policy: never
  init: true
  restart: unless-stopped

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed]
    # Only the S3 gateway checks credentials, so the rest stays inside the container.
    command: >-
      server -dir=/data -ip=127.0.0.1 -master.volumeSizeLimitMB=1024 -volume.max=0
      -s3 -s3.ip.bind=0.0.0.0 -s3.port.iceberg=0
    environment: *credentials
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]

  prefect-server:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: prefect server start --host 0.0.0.0
    environment:
      PREFECT_SERVER_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?run make-secrets.sh}
      # Kept in memory, the lease of a run would be lost in a restart, and its slot never freed.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_SERVER_UI_API_URL: /api
      # By default the UI copies its files into site-packages, which the image's user cannot write.
      PREFECT_UI_STATIC_DIRECTORY: /home/resnet-tw/.prefect/ui
    healthcheck:
      test: wget --quiet --output-document=- http://127.0.0.1:4200/api/health
      interval: 5s
      start_period: 2m
    ports: ["127.0.0.1:4200:4200"]
    volumes: ["prefect:/home/resnet-tw/.prefect"]

  prefect-worker:
    <<: *service
    command: prefect worker start --pool resnet-tw --type process
    depends_on:
      prefect-server: {condition: service_healthy}
    environment:
      <<: [*s3, *ray, *dask]
      PREFECT_API_AUTH_STRING: ${PREFECT_API_AUTH_STRING:?run make-secrets.sh}
      PREFECT_API_URL: http://prefect-server:4200/api
    secrets: [dask.key, dask.pem]
    volumes: ["./pipeline.toml:/etc/resnet-tw/pipeline.toml:ro"]

  ray-head:
    <<: *service
    command: ray start --block --head --num-cpus 0 --object-store-memory 100000000
    environment:
      <<: [*s3, *ray]
    shm_size: 256m

  ray-worker:
    <<: *service
    # Two CPUs each, so that either worker can take over the other's share.
    command: ray start --block --address ray-head:6379 --num-cpus 2 --object-store-memory 100000000
    depends_on: [ray-head]
    environment:
      <<: [*s3, *ray]
    scale: 2
    shm_size: 256m

  dask-scheduler:
    <<: *service
    command: dask scheduler --protocol tls --port 8786 --dashboard-address 127.0.0.1:8787
    environment:
      <<: *dask
      # How long a silent worker keeps its tasks. Dask's default is five minutes.
      DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL: 60s
    secrets: [dask.key, dask.pem]

  dask-worker:
    <<: *service
    command: dask worker tls://dask-scheduler:8786 --nthreads 1 --dashboard-address 127.0.0.1:0
    depends_on: [dask-scheduler]
    environment:
      <<: [*s3, *dask]
    scale: 2
    secrets: [dask.key, dask.pem]

secrets:
  dask.key: {file: secrets/dask.key}
  dask.pem: {file: secrets/dask.pem}

volumes:
  prefect:
  s3:
