description: CSCS Alps, cluster Daint
source: eth-cscs/cscs-docs, docs/clusters/daint.md, docs/running/slurm.md and docs/alps/hardware.md, August 2026
status: from the site's guide; not run there
extends: slurm
slurm:
  # The guide uses --gpus-per-task=1 to give each rank one GPU. Here the script does that.
  gpu_request: gpus-per-node

node: gh200
whole_node: true
cpus_per_gpu: 72
queues:
  normal: {max_walltime: 24h}
  debug: {max_nodes: 2, max_walltime: 30m, by_name_only: true}
  low: {description: For selected projects, max_walltime: 24h, by_name_only: true}

node_types:
  gh200:
    cpus: 288
    memory: 480GB # about 120GB on each socket
    gpus: 4
    gpu_model: gh200
    gpu_cpus: [0-71, 72-143, 144-215, 216-287]
gpu_models:
  gh200: {}
