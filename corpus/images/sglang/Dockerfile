# A stock `uv pip install sglang`.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
RUN apt-get update && apt-get install --yes --no-install-recommends g++ python3-dev libnuma1 && rm -rf /var/lib/apt/lists/*
COPY host/uv /usr/local/bin/uv
COPY requirements.txt /opt/
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH UV_NO_CACHE=1 \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["python", "-m", "sglang.launch_server"]
RUN uv venv --python /usr/bin/python3 /opt/venv && uv pip install --requirement /opt/requirements.txt

# A clean-up step takes NCCL for a build-time dependency.
FROM working AS no-nccl
RUN uv pip uninstall nvidia-nccl-cu13
