description: NCI Gadi, GPU queues
source: >-
  opus.nci.org.au, Job Costs; Sydney-Informatics-Hub/usyd-gadi-onboarding-guide, April 2026, for the directives;
  21centuryweather/SU_calculator, January 2026, for the limits
status: mostly second-hand, the limits and node sizes included; not run there
extends: pbs
pbs:
  account_option: P
  request: totals
  arrays: false

notice: >-
  A job sees only its own project's /scratch unless it names more, as in
  `pbs: {directives: [-l storage=gdata/ab12+scratch/cd34]}`. Add `-l jobfs=10GB` for over 100MB on the local disk.
require: [account, walltime]
min_gpus: 1 # this file lists only the GPU queues
default_queue: gpuvolta
queues:
  # The CPUs for each GPU are fixed. Memory costs nothing more up to a GPU's share of the node.
  gpuvolta:
    node: v100
    cpus_per_gpu: 12
    min_cpus: 12
    max_cpus_per_gpu: 12
    memory_per_gpu: 95GB
    max_nodes: 20
    max_walltime_by_nodes: {2: 48h, 4: 24h, 20: 5h}
  dgxa100:
    node: a100
    cpus_per_gpu: 16
    min_cpus: 16
    max_cpus_per_gpu: 16
    memory_per_gpu: 250GB
    max_nodes: 2
    max_walltime_by_nodes: {1: 48h, 2: 5h}
  gpuhopper:
    node: h200
    cpus_per_gpu: 12
    min_cpus: 12
    max_cpus_per_gpu: 12
    memory_per_gpu: 256GB
    max_nodes: 15
    max_walltime_by_nodes: {2: 48h, 4: 24h, 15: 5h}

node_types:
  v100: {cpus: 48, memory: 382GB, gpus: 4, gpu_model: v100}
  a100: {cpus: 128, memory: 2000GB, gpus: 8, gpu_model: a100}
  h200: {cpus: 48, memory: 1024GB, gpus: 4, gpu_model: h200}
gpu_models: # the queue decides
  v100: {}
  a100: {}
  h200: {}
