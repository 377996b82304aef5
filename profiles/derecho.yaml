description: NCAR Derecho, GPU nodes
source: NCAR/HPC-Docs, docs/pbs/charging.md, docs/pbs/job-scripts and docs/compute-systems/derecho/index.md, May 2026
status: from the site's guide; not run there
extends: pbs
pbs:
  qos_resource: job_priority
  default_memory: true # the guide's jobs on whole nodes ask for none
mpi: pals
login_shell: true
# MPICH_GPU_SUPPORT_ENABLED is left to the job, since it aborts a program that was linked without Cray's GTL.

require: [account, walltime]
node: a100
min_gpus: 1 # this file describes only the GPU nodes
defaults:
  # Without cuda, a GPU program may hang its node. ncarenv decides which versions there are, so a job's must come first.
  modules: [ncarenv, cuda]
default_queue: main
queues:
  main: {whole_node: true, max_nodes: 82, max_walltime: 12h}
  develop: {max_gpus: 8, max_walltime: 6h, cpus_per_gpu: 16, memory_per_gpu: 120GB, by_name_only: true}
  preempt: {whole_node: true, max_nodes: 82, max_walltime: 100h, by_name_only: true}

node_types:
  a100: {cpus: 64, memory: 487GB, gpus: 4, gpu_model: a100}
gpu_models:
  a100: {}
