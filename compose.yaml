# The harness as a service against the host's engine, a registry, and the nightly job. See docs/guides/ci.md.
#
#     make compose ARGS="qualify --image TAG"   # also makes the base image and rebuilds
#     make nightly PROFILE=cuda                 # the same for: docker compose run --rm nightly-cuda

# No service asks for a GPU: the harness has the engine pass them to the containers that it tests.
x-harness: &harness
  image: gpu-image-harness:local
  build:
    context: .
    dockerfile: images/harness/Dockerfile
    # A mirror or a proxy may answer only on the host's network.
    network: ${BUILD_NETWORK:-host}
    args:
      - PIP_INDEX_URL
  # Registries have the same addresses for the harness as for the engine.
  network_mode: host
  environment:
    - NO_COLOR
    - HARNESS_SIGN_KEY
  # Time to remove its containers.
  stop_grace_period: 1m
  # The engine resolves bind mounts on the host, so a path must mean the same in here as out there.
  working_dir: ${PWD:?set PWD to the working folder}
  volumes:
    - type: bind
      source: ${PWD}
      target: ${PWD}
    - type: bind
      source: ${DOCKER_SOCKET:-/var/run/docker.sock}
      target: /var/run/docker.sock

services:
  harness: *harness

  registry:
    image: harness-registry:local
    build:
      context: images/registry
      network: ${BUILD_NETWORK:-host}
    # It has no password, so only this machine may reach it.
    ports:
      - 127.0.0.1:${REGISTRY_PORT:-5000}:5000
    volumes:
      - registry:/var/lib/registry
    restart: unless-stopped

  # What follows the service's name in `run` is added to the entry point, as in: run nightly-cuda --apply
  nightly-cuda:
    <<: *harness
    profiles: [cuda]
    depends_on: &registry-is-up
      registry: {condition: service_healthy}
    entrypoint:
      - as-folder-owner
      - harness
      - nightly
      - --plan=${PLAN:-scenarios/nightly.yaml}
      - --set=REGISTRY=localhost:${REGISTRY_PORT:-5000}
      - --set=ACCELERATOR=cuda
      - --out=harness-night/cuda

  nightly-rocm:
    <<: *harness
    profiles: [rocm]
    depends_on: *registry-is-up
    entrypoint:
      - as-folder-owner
      - harness
      - nightly
      - --plan=${PLAN:-scenarios/nightly.yaml}
      - --set=REGISTRY=localhost:${REGISTRY_PORT:-5000}
      - --set=ACCELERATOR=rocm
      - --out=harness-night/rocm

volumes:
  registry:
