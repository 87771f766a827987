# A conda environment with CuPy, which the entrypoint activates.
FROM harness-corpus:base AS working
COPY host/micromamba activate /usr/local/bin/
COPY packages.txt /opt/
RUN useradd --create-home mamba && install -d -o mamba /opt/conda
ENV MAMBA_ROOT_PREFIX=/opt/conda CONDA_OVERRIDE_CUDA=12.9 NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER mamba
ENTRYPOINT ["/usr/local/bin/activate"]
CMD ["python"]
RUN micromamba create --yes --quiet --ssl-verify $SSL_CERT_FILE --name science --channel conda-forge --file /opt/packages.txt \
 && micromamba clean --all --force-pkgs-dirs --yes

# A step that slims the image removes a library that compiled packages link.
FROM working AS no-hdf5
RUN rm /opt/conda/envs/science/lib/libhdf5*

# The entrypoint activates an environment that was renamed.
FROM working AS renamed-environment
RUN mv /opt/conda/envs/science /opt/conda/envs/train
