# Two of NVIDIA's wheels with unusual layouts: a .pth file gives CUTLASS's modules other names than their paths
# suggest, and NVSHMEM's plugins are plain C libraries with names like extension modules.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
COPY host/uv /usr/local/bin/uv
COPY requirements.txt /opt/
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH UV_NO_CACHE=1 \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN uv venv --python /usr/bin/python3 /opt/venv && uv pip install --requirement /opt/requirements.txt

# A step that slims the image removes the .pth files.
FROM working AS no-pth
RUN rm /opt/venv/lib/python3.11/site-packages/nvidia_cutlass*.pth
