# JAX with a process for each GPU. jax.distributed.initialize() finds the others by itself.
name: fit
walltime: 1h
nodes: 2
gpus_per_node: 4
cpus_per_task: 4
launcher: mpi
command: python fit_jax.py --distributed
