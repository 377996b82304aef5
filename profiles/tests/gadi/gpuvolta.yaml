profile: gadi
name: solver
queue: gpuvolta
nodes: 2
gpus_per_node: 4
launcher: mpi
account: proj42
walltime: 20m
pbs: {directives: [-l storage=gdata/ab12+scratch/cd34]}
command: ./solver
