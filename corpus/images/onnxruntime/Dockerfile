# An inference server, installed by pip into the system's Python. It finds NVIDIA's wheels through preload_dlls().
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ENV PIP_BREAK_SYSTEM_PACKAGES=1 NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
WORKDIR /srv
COPY requirements.txt server.py ./
CMD ["gunicorn", "--bind", "0.0.0.0:8000", "server:app"]
RUN pip install --no-cache-dir --requirement requirements.txt

# The CUDA provider is still listed, but cannot load.
FROM working AS no-cublas
RUN pip uninstall --yes nvidia-cublas
