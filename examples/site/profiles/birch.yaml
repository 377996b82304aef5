description: Birch, the Example Centre's LSF cluster
extends: [lsf, policy.yaml]
lsf:
  memory_scope: host

default_queue: short
queues:
  short: {node: v100, max_walltime: 4h}
  long:
    node: v100
    max_nodes: 2
    notice: Jobs in this queue may be preempted, so give them a `checkpoint`.
node_types:
  v100: {cpus: 40, memory: 384GB, gpus: 4}
