# The default target is ddcos: one image for agent, controller and virtual hardware.

FROM debian:bookworm-slim AS etcd
RUN apt-get update \
 && apt-get install --yes --no-install-recommends etcd-server etcd-client \
 && rm -rf /var/lib/apt/lists/*
USER 10001:10001
CMD ["etcd"]

FROM python:3.11-slim-bookworm AS build
RUN python -m venv /opt/ddcos
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY yang yang
COPY ddcos ddcos
COPY agents agents
COPY controller controller
COPY lab lab
RUN /opt/ddcos/bin/pip install --no-cache-dir --use-pep517 --constraint requirements.lock .

FROM python:3.11-slim-bookworm AS ddcos
# For BGP. An agent starts BIRD only where it has a peer.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends bird2 iproute2 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/ddcos /opt/ddcos
# A new volume takes its owner from the image, so each one in docker-compose.yml has its folder here.
WORKDIR /state
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp ddcos \
 && install -d -o ddcos -g ddcos -m 700 . lab etcd controller-1 controller-2 prometheus grafana \
    ncp-1-1 ncp-1-2 ncp-1-3 ncp-1-4 ncf-1-1 ncf-1-2 \
    ncp-1-1-chip ncp-1-2-chip ncp-1-3-chip ncp-1-4-chip ncf-1-1-chip ncf-1-2-chip
ENV PATH=/opt/ddcos/bin:$PATH PYTHONUNBUFFERED=1 MALLOC_ARENA_MAX=2
USER 10001:10001
CMD ["ddcos", "--help"]
