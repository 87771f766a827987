# What every corpus image starts from: the project's base, trusting the certificates that this host trusts.
FROM harness-base:bookworm
COPY host/ca.crt /etc/ssl/certs/ca-certificates.crt
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt PIP_CERT=/etc/ssl/certs/ca-certificates.crt
