profile: casper
name: solver
queue: casper
nodes: 2
gpus_per_node: 4
launcher: mpi
account: proj42
walltime: 20m
gpu: {model: v100}
memory: 40GB
command: ./solver
