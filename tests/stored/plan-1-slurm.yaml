version: 1
srun_args: [--account=ml]
images:
  - image: registry.example.com/trainer:nightly
    promote: {to: "registry.example.com/trainer:stable", policy: policy-1-targets.yaml}
targets:
  - {target: "slurm:gpu", parallel: 2, srun_args: --time=60, queue_timeout: 4h, retries: 1}
  - {target: apptainer, devices: [0]}
  - k8s:prod
