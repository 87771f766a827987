# TensorFlow with NVIDIA's wheels.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
COPY host/uv /usr/local/bin/uv
COPY requirements.txt /opt/
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH UV_NO_CACHE=1 \
    NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN uv venv --python /usr/bin/python3 /opt/venv && uv pip install --requirement /opt/requirements.txt

# A later step lowers protobuf under TensorFlow's generated code.
FROM working AS old-protobuf
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
RUN uv pip install protobuf==4.25.8
