# A uv workspace, built in one stage and shipped with its venv in another, as uv's Docker guide does it.
FROM harness-corpus:base AS source
COPY host/uv /usr/local/bin/uv
ENV UV_COMPILE_BYTECODE=1 UV_LINK_MODE=copy
WORKDIR /app
COPY pyproject.toml ./
COPY src src
COPY packages packages

FROM source AS whole
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
RUN uv sync --no-dev

FROM source AS one-member
ARG PIP_INDEX_URL
ARG UV_DEFAULT_INDEX
RUN uv sync --no-dev --package scoring

FROM harness-corpus:base AS working
RUN useradd --system --create-home service
COPY --from=whole --chown=service:service /app /app
ENV PATH=/app/.venv/bin:$PATH
USER service
WORKDIR /app
CMD ["uvicorn", "service.api:app", "--host", "0.0.0.0"]

# Only the venv is shipped, and --no-editable was forgotten.
FROM working AS editable-without-source
RUN rm -r src packages pyproject.toml uv.lock

# A pure-Python dependency is gone.
FROM working AS no-starlette
RUN rm -r .venv/lib/python3.11/site-packages/starlette*

# One member, as a monorepo ships it.
FROM harness-corpus:base AS member
COPY --from=one-member /app /app
ENV PATH=/app/.venv/bin:$PATH
CMD ["python", "-c", "import scoring"]

# The venv is shipped without the member's source.
FROM member AS member-without-source
RUN rm -r /app/packages/scoring/src
