description: ALCF Aurora
source: argonne-lcf/user-guides, docs/aurora/running-jobs-aurora.md and docs/running-jobs/index.md, August 2026
status: from the site's guide; not run there
extends: pbs
pbs:
  resources: [] # nodes come whole, and programs there take the node file to have a line for each
  directives: ["-l filesystems=home:flare"] # qsub refuses a job that names none
mpi: pals
login_shell: true

require: [account, walltime]
node: pvc
whole_node: true
cpus_per_gpu: 16 # a thread for each core
default_queue: capacity # it takes small jobs, selftest's among them
queues:
  capacity: {max_nodes: 16, max_walltime: 7d}
  prod: # it routes to queues that take no job directly
    min_nodes: 256
    max_nodes: 10624
    max_walltime_by_nodes: {1024: 12h, 1999: 18h, 10624: 24h}
  debug: {max_nodes: 2, max_walltime: 1h, by_name_only: true}
  debug-scaling: {min_nodes: 2, max_nodes: 256, max_walltime: 1h, by_name_only: true}
  visualization: {max_nodes: 32, max_walltime: 8h, by_name_only: true}

node_types:
  pvc:
    cpus: 208
    threads_per_core: 2
    reserved_cpus: 0,52,104,156
    memory: 1TB
    gpus: 6
    gpu_vendor: intel
    gpu_tiles: 2
    gpu_model: pvc
    # The kernel knows only each GPU's socket. These are the guide's equal shares, which leave 3 cores of each idle.
    gpu_cpus: ["1-16,105-120", "17-32,121-136", "33-48,137-152", "53-68,157-172", "69-84,173-188", "85-100,189-204"]
gpu_models:
  pvc: {}
