# syntax=docker/dockerfile:1
# A training image of the size and habits of those in production. It is linted, never built.
ARG CUDA=12.8.1
ARG UV_VERSION=0.9.7

FROM ghcr.io/astral-sh/uv:${UV_VERSION} AS uv

FROM nvidia/cuda:${CUDA}-cudnn-runtime-ubuntu24.04 AS system
SHELL ["/bin/bash", "-euo", "pipefail", "-c"]
ARG TARGETARCH
ENV DEBIAN_FRONTEND=noninteractive \
    LANG=C.UTF-8 \
    TZ=Etc/UTC

RUN --mount=type=cache,target=/var/cache/apt,sharing=locked \
    for try in 1 2 3; do apt-get update && break; sleep $((try * 5)); done \
 && apt-get install -y --no-install-recommends \
        ca-certificates \
        curl \
        git \
        gnupg \
        ibverbs-providers \
        libnuma1 \
        openssh-server \
        python3.12 \
        tini \
        unzip \
 && rm -rf /var/lib/apt/lists/* \
 && ln -snf "/usr/share/zoneinfo/$TZ" /etc/localtime

RUN . /etc/os-release \
 && curl -fsSL https://packages.invalid/profiler.pub | gpg --dearmor -o /usr/share/keyrings/profiler.gpg \
 && echo "deb [signed-by=/usr/share/keyrings/profiler.gpg] https://packages.invalid/$VERSION_CODENAME /" \
        | tee /etc/apt/sources.list.d/profiler.list \
 && apt-get update \
 && apt-get install -y profiler-cli \
 && apt-get clean

RUN case "$TARGETARCH" in \
        amd64) machine=x86_64 ;; \
        arm64) machine=aarch64 ;; \
        *) echo "no build for $TARGETARCH" >&2; exit 1 ;; \
    esac \
 && cd /tmp \
 && curl -fsSLO "https://files.invalid/storage-cli-$machine.zip" \
 && unzip -q "storage-cli-$machine.zip" \
 && ./storage-cli/install --bin-dir /usr/local/bin \
 && rm -rf /tmp/*

RUN userdel -r ubuntu 2>/dev/null || true; \
    groupadd --gid 1000 sky \
 && useradd --create-home --uid 1000 --gid sky --groups video sky \
 && mkdir -p /run/sshd \
 && sed -i 's/^#\?StrictModes.*/StrictModes no/' /etc/ssh/sshd_config

COPY --from=uv /uv /uvx /usr/local/bin/
ENV UV_CACHE_DIR=/opt/uv-cache \
    UV_PYTHON_INSTALL_DIR=/opt/python \
    UV_LINK_MODE=symlink


FROM system AS network
ARG FABRIC=1.22.0
RUN apt-get update && apt-get install -y build-essential libibverbs-dev
WORKDIR /build
RUN curl -fsSL "https://files.invalid/fabric-$FABRIC.tar.gz" | tar -xz --strip-components=1 \
 && ./configure --prefix=/opt/fabric --enable-verbs \
 && make -j"$(nproc)" \
 && make install
RUN git clone --depth 1 https://git.invalid/collective-tests.git /tmp/tests \
 && make -C /tmp/tests CUDA_HOME=/usr/local/cuda \
 && install -D -t /opt/fabric/bin /tmp/tests/build/*_perf \
 && find /opt/fabric -name '*.a' -delete \
 && find /opt/fabric/lib -name '*.so*' -type f -print0 | xargs -0 strip --strip-unneeded


FROM system AS builder
ARG PYTHON=3.12
ARG EXTRAS="cuda"
RUN apt-get update \
 && apt-get install -y --no-install-recommends build-essential ninja-build \
 && uv python install "$PYTHON"

WORKDIR /opt/app
COPY project/ ./

# The base dependencies change least often, so they get a layer of their own.
RUN --mount=type=secret,id=netrc,target=/root/.netrc \
    uv sync --frozen --no-install-project --no-dev --python "$PYTHON"

RUN <<EOT
export MAX_JOBS="$(nproc)"
for extra in $EXTRAS; do
    echo "warming $extra"
    uv sync --frozen --no-install-project --no-dev --python "$PYTHON" --extra "$extra"
done
EOT

RUN uv sync --frozen --no-install-project --only-group dev --python "$PYTHON" \
 && .venv/bin/python -c 'import sys; print(sys.version)' \
 && rm -rf .venv

RUN uv cache prune \
 && find "$UV_CACHE_DIR" -name __pycache__ -type d -prune -exec rm -rf {} + \
 && du -sh "$UV_CACHE_DIR"


FROM system
COPY --from=network /opt/fabric /opt/fabric
RUN for lib in /opt/fabric/lib/*.so*; do \
        ln -sf "$lib" "/usr/local/lib/$(basename "$lib")"; \
    done \
 && ldconfig

COPY --from=builder /opt/python /opt/python
COPY --from=builder --chown=sky:sky /opt/uv-cache /opt/uv-cache

WORKDIR /opt/app
COPY --from=builder --chown=sky:sky /opt/app/pyproject.toml /opt/app/uv.lock ./

ARG EXPORTER=3.1.0
RUN curl -fsSL -o /tmp/exporter.deb "https://files.invalid/exporter_${EXPORTER}_$(dpkg --print-architecture).deb" \
 && dpkg -i /tmp/exporter.deb \
 && rm /tmp/exporter.deb

COPY --chmod=755 <<'EOT' /usr/local/bin/entrypoint
#!/bin/sh
ulimit -l unlimited || true
exec "$@"
EOT

RUN install -d -o sky -g sky /scratch /home/sky/.cache \
 && if [ -d /usr/local/cuda/compat ]; then rm -rf /usr/local/cuda/compat; fi \
 && find / -xdev -perm /6000 -type f -exec chmod a-s {} + \
 && rm -rf /var/log/* /tmp/* /root/.cache

ARG COMMIT=unknown
LABEL org.opencontainers.image.title=trainer \
      org.opencontainers.image.revision="$COMMIT"
ENV PATH="/opt/fabric/bin:$PATH" \
    LD_LIBRARY_PATH="/opt/fabric/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \
    HF_HOME=/scratch/huggingface \
    UV_PYTHON_DOWNLOADS=never

USER sky
RUN git config --global --add safe.directory '*' && uv --version
EXPOSE 29500
STOPSIGNAL SIGINT
ENTRYPOINT ["tini", "--", "entrypoint"]
CMD ["bash"]
