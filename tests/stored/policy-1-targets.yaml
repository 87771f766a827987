version: 1
targets: [slurm, "kubernetes:prod"]
scenarios: [{name: discovered, targets: ["slurm:gpu", apptainer]}]
