# The large image's scenario. `make test-large` builds the image and runs it.
version: 1
name: large
vars: {PROJECT: /opt/src/large/runtime}
image: harness-large:working
accelerator: cuda

checks:
  - {id: interpreter, kind: file, path: "/opt/uv-python/cpython-3.12.*/bin/python3.12", readable: true}
  - {id: only-metadata, kind: tree, path: "${PROJECT}", only: [pyproject.toml, uv.lock]}
  - {id: lock, kind: uv-lock, project: "${PROJECT}"}
  - {id: sync, kind: uv-sync, project: "${PROJECT}"}
  - {id: native, kind: imports, venv_from: sync, modules: [torch, triton, fused_ops, nixl_cu12, numpy]}
  - id: extension
    kind: command
    venv_from: sync
    needs: native
    run: [python, -c, "import torch, fused_ops; print(fused_ops.scaled_add(torch.ones(2), torch.ones(2), 2).tolist())"]
    stdout: '^\[3.0, 3.0\]$'
  - {id: elf, kind: elf, venv_from: sync}
  - {id: stack, kind: gpu-stack, venv_from: sync, driver: 570.86.15}
  - {id: arch, kind: gpu-arch, venv_from: sync, requires: [sm_80, sm_90]}
  - {id: device, kind: gpu, venv_from: sync, frameworks: [torch]}

budgets:
  - {id: cold-start, checks: [sync, native], max: 2m}
