description: ALCF Polaris
source: >-
  argonne-lcf/user-guides, docs/polaris/index.md, docs/polaris/running-jobs and docs/running-jobs/index.md, August 2026
status: from the site's guide; not run there
extends: pbs
pbs:
  resources: [system=polaris] # nodes come whole, and programs there take the node file to have a line for each
  directives: ["-l filesystems=home:eagle"] # qsub refuses a job that names none
mpi: pals
login_shell: true
# MPICH_GPU_SUPPORT_ENABLED is left to the job, since it aborts a program that was linked without Cray's GTL.

require: [account, walltime]
node: a100
whole_node: true
cpus_per_gpu: 8 # a thread for each core
default_queue: capacity # it takes small jobs, selftest's among them
queues:
  capacity: {max_nodes: 4, max_walltime: 7d}
  prod: # it routes to queues that take no job directly
    min_nodes: 10
    max_nodes: 496
    max_walltime_by_nodes: {24: 3h, 99: 6h, 496: 24h}
  debug: {max_nodes: 2, max_walltime: 1h, by_name_only: true}
  debug-scaling: {max_nodes: 10, max_walltime: 1h, by_name_only: true}
  preemptable: {max_nodes: 10, max_walltime: 3d, by_name_only: true}
  demand: {max_nodes: 56, max_walltime: 1h, by_name_only: true}

node_types:
  a100:
    cpus: 64
    threads_per_core: 2
    memory: 503GB # what PBS counts of the 512
    gpus: 4
    gpu_model: a100
    gpu_cpus: ["24-31,56-63", "16-23,48-55", "8-15,40-47", "0-7,32-39"]
gpu_models:
  a100: {}
