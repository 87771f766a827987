# Fine-tuning: torch, transformers and bitsandbytes.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
RUN apt-get update && apt-get install --yes --no-install-recommends gcc libc6-dev python3-dev && rm -rf /var/lib/apt/lists/*
COPY host/uv /usr/local/bin/uv
COPY requirements.txt /opt/
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH UV_NO_CACHE=1 \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN uv venv --python /usr/bin/python3 /opt/venv && uv pip install --requirement /opt/requirements.txt

# A later step lowers the hub client under transformers.
FROM working AS old-hub
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
RUN uv pip install huggingface-hub==0.20.3
