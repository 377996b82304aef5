description: Maple, the Example Centre's Slurm cluster
extends: [slurm, policy.yaml]
defaults:
  modules: [cuda/12.8] # in place of the policy's

default_queue: short
queues:
  short: {node: a100, max_walltime: 4h}
  long: {node: a100, max_nodes: 8}
  debug: {node: a100, partition: short, qos: debug, max_walltime: 30m, by_name_only: true}
node_types:
  a100: {cpus: 64, memory: 512GB, gpus: 4}
