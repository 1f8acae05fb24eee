#!/usr/bin/env bash
# Write random passwords to FOLDER/.env, and Dask's TLS files to FOLDER/secrets.
# Usage: make-secrets.sh [FOLDER]. The default is this script's folder, where Compose looks.
set -euo pipefail
cd "${1:-$(dirname "$0")}"

if [[ -e .env || -e secrets ]]; then
  echo "$PWD already has .env or secrets: remove both to make new ones" >&2
  exit 1
fi

umask 077
cat >.env <<END
AWS_ACCESS_KEY_ID=$(openssl rand -hex 10)
AWS_SECRET_ACCESS_KEY=$(openssl rand -hex 20)
PREFECT_API_AUTH_STRING=admin:$(openssl rand -hex 16)
RAY_AUTH_TOKEN=$(openssl rand -hex 32)
END

# Scheduler, workers and clients share one certificate, and trust no other.
mkdir secrets
openssl req -x509 -newkey ed25519 -nodes -days 825 -subj /CN=dask \
  -keyout secrets/dask.key -out secrets/dask.pem 2>/dev/null
# The containers' user has to read these. On this host, the private folder guards them.
chmod 644 secrets/*
