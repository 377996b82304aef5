account: proj42
walltime: 2h
nodes: 4
gpus_per_node: 4
launcher: mpi
command: ./solver
