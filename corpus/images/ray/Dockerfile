# A Ray node.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
COPY host/uv /usr/local/bin/uv
COPY requirements.txt /opt/
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH UV_NO_CACHE=1
CMD ["ray", "start", "--head", "--block"]
RUN uv venv --python /usr/bin/python3 /opt/venv && uv pip install --requirement /opt/requirements.txt

# A step that slims the image removes a package that Ray needs.
FROM working AS no-msgpack
RUN uv pip uninstall msgpack
