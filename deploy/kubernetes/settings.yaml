apiVersion: v1
kind: ConfigMap
metadata:
  name: resnet-tw-pipeline
data:
  pipeline.toml: |
    inputs = ["s3://BUCKET/incoming"]
    out = "s3://BUCKET/pipeline"

    [ingest]
    dask = "tls://dask-scheduler:8786"

    [train]
    ray = "ray://resnet-tw-head-svc:10001"
    workers = 2

    [align]
    dask = "tls://dask-scheduler:8786"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: resnet-tw
data:
  AWS_DEFAULT_REGION: us-east-1
  DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION: "True"
  DASK_DISTRIBUTED__COMM__TLS__CA_FILE: /etc/dask-tls/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT: /etc/dask-tls/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY: /etc/dask-tls/dask.key
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__CERT: /etc/dask-tls/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__SCHEDULER__KEY: /etc/dask-tls/dask.key
  DASK_DISTRIBUTED__COMM__TLS__WORKER__CERT: /etc/dask-tls/dask.pem
  DASK_DISTRIBUTED__COMM__TLS__WORKER__KEY: /etc/dask-tls/dask.key
  DASK_DISTRIBUTED__SCHEDULER__WORKER_TTL: 60s
  PREFECT_API_URL: http://prefect-server:4200/api
