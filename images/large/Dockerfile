# The kind of image that training teams ship: CUDA torch, an extension from git that is compiled against it,
# nixl, and an interpreter under /opt/uv-python. As in the reference image, there is a warm cache and no venv.
#
# Needs BuildKit, and a `host` folder in the context with micromamba and, optionally, ca.crt.
# `make test-large` provides both.
ARG BASE_IMAGE=harness-base:bookworm


FROM ${BASE_IMAGE} AS tools
COPY host/ /host/
RUN cat /etc/ssl/certs/ca-certificates.crt $(ls /host/*.crt 2>/dev/null) > /host/bundle.pem
ARG PIP_INDEX_URL
ARG UV_VERSION=0.13.15
ARG PYTHON_VERSION=3.12.15
RUN python3 -m pip install --cert /host/bundle.pem --no-cache-dir --only-binary :all: --target /tmp/uv "uv==${UV_VERSION}"
# conda-forge's build stands in for `uv python install`, which needs GitHub. uv finds it by the folder's name.
RUN /host/micromamba create --yes --quiet --ssl-verify /host/bundle.pem --always-copy --channel conda-forge \
        --prefix "/opt/uv-python/cpython-${PYTHON_VERSION}-linux-$(uname -m)-gnu" "python=${PYTHON_VERSION}"

# The extension's repository exists only here, so a job's sync has nothing but the cache to take it from.
COPY fused-ops/ /srv/git/fused-ops/
RUN cd /srv/git/fused-ops && git init --quiet && git add . \
 && GIT_AUTHOR_DATE=2026-01-01T00:00Z GIT_COMMITTER_DATE=2026-01-01T00:00Z \
    git -c user.name=build -c user.email=build@example.invalid commit --quiet --message "Add fused_ops" \
 && chown -R 1000:1000 /srv/git
COPY warm /host/warm


FROM ${BASE_IMAGE} AS working

# Triton compiles a launcher at the first kernel, so the compiler stays in the image.
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends g++ \
 && apt-get clean && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 --user-group sky \
 && install -d -o sky -g sky /opt/uv-cache /opt/src/large/runtime
COPY --from=tools /tmp/uv/bin/uv /usr/local/bin/uv
COPY --from=tools --chown=sky:sky /opt/uv-python /opt/uv-python
COPY --chown=sky:sky runtime/pyproject.toml /opt/src/large/runtime/

ENV UV_CACHE_DIR=/opt/uv-cache \
    UV_LINK_MODE=symlink \
    UV_PYTHON_DOWNLOADS=never \
    UV_PYTHON_INSTALL_DIR=/opt/uv-python \
    NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /opt/src/large/runtime
USER sky

ARG PIP_INDEX_URL
RUN --mount=from=tools,source=/host,target=/host --mount=from=tools,source=/srv/git,target=/srv/git /host/warm


# Broken on purpose. torch is no part of the extension's cache key, so uv keeps the build made for the old one.
FROM working AS mismatched
ARG PIP_INDEX_URL
RUN --mount=from=tools,source=/host,target=/host --mount=from=tools,source=/srv/git,target=/srv/git \
    sed -i -e 's/"torch==.*"/"torch==2.8.0"/' -e 's/"triton==.*"/"triton==3.4.0"/' \
        -e 's/"nvidia-nccl-cu12==.*"/"nvidia-nccl-cu12==2.27.3"/' pyproject.toml \
 && /host/warm


FROM working
