# JAX with no launcher: one process, which uses all of the job's GPUs.
name: fit
walltime: 1h
gpus_per_node: 4
cpus_per_task: 16
command: python fit_jax.py
