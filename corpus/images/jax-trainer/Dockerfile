# A warm uv cache and no venv: each job syncs as it starts.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
COPY host/uv /usr/local/bin/uv
RUN useradd --create-home trainer && install -d -o trainer -g trainer /opt/uv-cache
COPY --chown=trainer:trainer runtime /opt/runtime
ENV UV_CACHE_DIR=/opt/uv-cache UV_LINK_MODE=symlink NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER trainer
WORKDIR /opt/runtime
RUN uv sync --extra cuda12 --no-dev && rm -r .venv

# A step that slims the image drops one package from the cache.
FROM working AS pruned-cache
RUN uv cache clean nvidia-cudnn-cu12
