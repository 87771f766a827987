# llama.cpp's CUDA server: a native program, and no Python packages.
FROM harness-corpus:base AS download
COPY host/micromamba packages.txt /opt/
RUN CONDA_OVERRIDE_CUDA=12.9 /opt/micromamba create --yes --quiet --ssl-verify $SSL_CERT_FILE --prefix /opt/llama \
    --channel conda-forge --file /opt/packages.txt && rm -r /opt/llama/conda-meta

FROM harness-corpus:base AS working
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
ENTRYPOINT ["/opt/llama/bin/llama-server"]
COPY --from=download /opt/llama /opt/llama

# The final stage takes the server and forgets cuBLAS.
FROM working AS no-cublas
RUN find /opt/llama -name 'libcublas*' -delete
