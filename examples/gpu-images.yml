# Copy to .github/workflows/. Then name your fork of the harness and a commit of it in each `uses`, your
# registry in REPOSITORY, and your own files and runner labels. docs/guides/ci.md lists what it needs.
name: GPU images

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

# A second run waits, so that an older image cannot be promoted over a newer one.
concurrency: gpu-images-${{ github.ref }}

env:
  REGISTRY: registry.example.com
  REPOSITORY: registry.example.com/trainer

jobs:
  # Seconds on a cheap runner. No GPU is taken until this passes.
  setup:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      matrix: ${{ steps.preflight.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - name: Lint the CUDA image and this workflow
        uses: your-org/gpu-image-harness@0123456789abcdef0123456789abcdef01234567
        with:
          command: lint
          scenario: scenarios/trainer-cuda.yaml
          workflow: .github/workflows/*.yml
      - name: Lint the ROCm image
        uses: your-org/gpu-image-harness@0123456789abcdef0123456789abcdef01234567
        with:
          command: lint
          scenario: scenarios/trainer-rocm.yaml
      # For a benchmark matrix with srt-slurm recipes. A job that runs it takes needs.setup.outputs.matrix.
      - name: Hold the matrix against its recipes
        id: preflight
        uses: your-org/gpu-image-harness@0123456789abcdef0123456789abcdef01234567
        with:
          command: preflight
          matrix: benchmarks/matrix.json

  # A pull request stops after the set-up: its code must reach neither the secrets nor your own runners.
  build:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    needs: setup
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      matrix:
        include:
          - {accelerator: cuda, extra: cuda12}
          - {accelerator: rocm, extra: rocm}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Build and push a candidate
        env:
          CANDIDATE: ${{ env.REPOSITORY }}:${{ matrix.accelerator }}-${{ github.run_id }}
          EXTRA: ${{ matrix.extra }}
        run: |
          docker build --build-arg "EXTRA=$EXTRA" --tag "$CANDIDATE" images/trainer
          docker push "$CANDIDATE"

  qualify:
    needs: [setup, build]
    strategy:
      fail-fast: false
      matrix:
        accelerator: [cuda, rocm]
    runs-on: [self-hosted, linux, "gpu-${{ matrix.accelerator }}"]
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      # Beside the checkout, so that any `uv sync` that you add to this job can hardlink.
      - name: Keep uv's cache on the workspace's mount
        run: echo "UV_CACHE_DIR=$RUNNER_WORKSPACE/uv-cache" >> "$GITHUB_ENV"
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      - name: Is this runner fit?
        uses: your-org/gpu-image-harness@0123456789abcdef0123456789abcdef01234567
        with:
          command: doctor
          gpu: require
      - name: Qualify
        id: qualify
        uses: your-org/gpu-image-harness@0123456789abcdef0123456789abcdef01234567
        with:
          image: ${{ env.REPOSITORY }}:${{ matrix.accelerator }}-${{ github.run_id }}
          scenario: scenarios/trainer-${{ matrix.accelerator }}.yaml
          gpu: require
          sign-key: ${{ secrets.HARNESS_SIGN_KEY }}
          out: ${{ runner.temp }}/report
      - if: ${{ !cancelled() && steps.qualify.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: report-${{ matrix.accelerator }}
          path: ${{ runner.temp }}/report
          overwrite: true

  promote:
    needs: qualify
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    environment: production
    strategy:
      fail-fast: false
      matrix:
        accelerator: [cuda, rocm]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v5
        with:
          name: report-${{ matrix.accelerator }}
          path: ${{ runner.temp }}/report
      - uses: docker/login-action@v3
        with:
          registry: ${{ env.REGISTRY }}
          username: ${{ vars.REGISTRY_USER }}
          password: ${{ secrets.REGISTRY_PASSWORD }}
      # Ships the digest in the signed report, whatever the candidate's tag names by now.
      - uses: your-org/gpu-image-harness@0123456789abcdef0123456789abcdef01234567
        with:
          command: promote
          report: ${{ runner.temp }}/report/report.json
          policy: scenarios/policy-${{ matrix.accelerator }}.yaml
          to: ${{ env.REPOSITORY }}:${{ matrix.accelerator }}
          apply: true
