description: AIST ABCI 3.0
source: aistabci/abci-docs, v3/en/docs/job-execution.md, mpi.md and system-overview.md, January 2026
status: from the site's guide; not run there
extends: pbs
pbs:
  account_option: P
  resources: [mpiprocs, ompthreads] # the queue fixes the CPUs, GPUs and memory
max_array_index: 75000

require: [account]
node: h200
max_walltime: 7d
min_gpus: 1 # this file lists only the queues with GPUs
default_queue: rt_HG
queues:
  rt_HG: {max_nodes: 1, max_gpus_per_node: 1, cpus_per_gpu: 16, max_cpus_per_node: 16, max_memory_per_node: 160GB}
  rt_HF:
    whole_node: true
    max_nodes: 128
    cpus_per_gpu: 12 # a thread for each core
    defaults: # as the guide's wrapper does. With fewer ranks, each is better off with the modules' several devices
      rank_setup: if [[ $HPCGEN_LOCAL_SIZE == 8 && $HPCGEN_NIC ]]; then UCX_NET_DEVICES=$HPCGEN_NIC:1; fi

node_types:
  h200: {cpus: 192, threads_per_core: 2, memory: 1920GB, gpus: 8, gpu_model: h200}
gpu_models:
  h200: {}
