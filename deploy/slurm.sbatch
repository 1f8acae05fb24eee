#!/usr/bin/env bash
# Ingest and align on every node, and train on the first node's GPU.
# Usage, with resnet-tw on the PATH: sbatch deploy/slurm.sbatch INPUT OUT
# Both are absolute paths on a shared file system, or S3 URLs.
#SBATCH --job-name=resnet-tw
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=8
#SBATCH --mem-per-cpu=2G
#SBATCH --gpus-per-node=1
#SBATCH --time=02:00:00
#SBATCH --requeue
set -euo pipefail
input=${1:?name the input} out=${2:?name the output folder}

# Dask runs whatever it is sent, and other users can reach these nodes: hence a key for this job.
keys=$(mktemp -d "$HOME/.resnet-tw-XXXXXX")
trap 'jobs -p | xargs -r kill; rm -r "$keys"' EXIT
openssl req -x509 -newkey ed25519 -nodes -days 7 -subj /CN=dask \
  -keyout "$keys/dask.key" -out "$keys/dask.pem"
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$keys/dask.pem
for role in CLIENT SCHEDULER WORKER; do
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$keys/dask.pem"
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$keys/dask.key"
done

scheduler=tls://$(hostname):$((20000 + SLURM_JOB_ID % 10000))
dask scheduler --host "$scheduler" --dashboard-address 127.0.0.1:0 &
srun dask worker "$scheduler" --nthreads 1 --dashboard-address 127.0.0.1:0 &
python -c 'import sys, distributed
distributed.Client(sys.argv[1], timeout=300).wait_for_workers(int(sys.argv[2]), timeout=300)' \
  "$scheduler" "$SLURM_NTASKS"

# A requeued job goes on where this one stopped.
resnet-tw ingest "$input" --out "$out/series.zarr" --dask "$scheduler"
resnet-tw train "$out/series.zarr" --out "$out/model"
resnet-tw align "$out/series.zarr" --model "$out/model" --out "$out/aligned.zarr" \
  --dask "$scheduler" --device cpu
