# One image for every role. From the repository root:
#   docker build -f deploy/Dockerfile -t resnet-tw:cpu .
#   docker build -f deploy/Dockerfile -t resnet-tw:cuda --build-arg TORCH=cu130 .
# torch's CUDA wheels bring their own libraries, so the host needs only the NVIDIA driver and toolkit.
FROM python:3.14-slim-trixie AS build
ARG TORCH=cpu
ENV PATH=/opt/venv/bin:$PATH
WORKDIR /source
COPY constraints.txt .
# The constraints pin every version. ray[default] adds the health endpoints that KubeRay probes.
# hadolint ignore=DL3013
RUN python -m venv /opt/venv \
    && pip install --no-cache-dir --constraint constraints.txt --no-deps \
        --index-url "https://download.pytorch.org/whl/$TORCH" torch \
    && pip install --no-cache-dir --constraint constraints.txt torch "ray[default]"
COPY . .
RUN pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.14-slim-trixie
# KubeRay's probes call wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 resnet-tw
COPY --from=build /opt/venv /opt/venv
# With gRPC's fork handlers on, a Ray head now and then fails to open a ray:// session.
ENV PATH=/opt/venv/bin:$PATH \
    DO_NOT_TRACK=1 \
    GRPC_ENABLE_FORK_SUPPORT=0 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    RAY_USAGE_STATS_ENABLED=0
USER 1000
WORKDIR /home/resnet-tw
# Without this file a Ray head asks the cloud providers' metadata addresses where it is.
# The folder is made here so that a volume mounted on it belongs to this user.
RUN echo "{}" > ray_bootstrap_config.yaml && mkdir .prefect
COPY deploy/prefect.yaml .
CMD ["resnet-tw", "--help"]
