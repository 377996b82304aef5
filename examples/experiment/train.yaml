base: common.yaml
after: prepare.yaml
walltime: 1h
nodes: 2
gpus_per_node: 1
launcher: torchrun
checkpoint: {requeue: 3}
monitor: true
command: python train.py
