# A job runner with no uv and no GPU code, installed by pip into the system's Python.
FROM harness-corpus:base AS working
ARG PIP_INDEX_URL
ENV PIP_BREAK_SYSTEM_PACKAGES=1
WORKDIR /srv
COPY requirements.txt ./
RUN pip install --no-cache-dir --requirement requirements.txt && useradd --create-home job
USER job

# A later step lowers botocore under an awscli from before it had a copy of its own.
FROM working AS old-botocore
ARG PIP_INDEX_URL
USER root
RUN pip install --no-cache-dir awscli==1.34.20 botocore==1.35.20 s3transfer==0.10.2 docutils==0.16 rsa==4.7.2 \
 && pip install --no-cache-dir boto3==1.28.85 botocore==1.31.85 s3transfer==0.7.0
USER job

# A file of the job's has the name of a standard module.
FROM working AS shadowed
USER root
RUN echo 'def send(to): ...' > email.py
USER job
