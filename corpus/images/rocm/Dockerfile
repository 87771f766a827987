# AMD's Python bindings from PyPI, on conda-forge's HIP runtime.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
COPY host/micromamba packages.txt requirements.txt /opt/
ENV ROCM_PATH=/opt/rocm PATH=/opt/rocm/bin:$PATH LD_LIBRARY_PATH=/opt/rocm/lib
RUN /opt/micromamba create --yes --quiet --ssl-verify $SSL_CERT_FILE --prefix /opt/rocm --channel conda-forge --file /opt/packages.txt \
 && /opt/micromamba clean --all --force-pkgs-dirs --yes && pip install --no-cache-dir --requirement /opt/requirements.txt

# JAX's ROCm plugin is added, and none of the ROCm libraries that it links.
FROM working AS jax-without-libraries
ARG PIP_INDEX_URL
RUN pip install --no-cache-dir jax==0.10.2 jaxlib==0.10.2 jax-rocm7-plugin==0.10.2 jax-rocm7-pjrt==0.10.2 \
    ml-dtypes==0.7.0 opt-einsum==3.4.0 scipy==1.17.1
