# Lightning with no launcher: one process, which starts a worker for each GPU.
name: fit
walltime: 1h
gpus_per_node: 2
cpus_per_task: 8
command: python fit_lightning.py --devices "$HPCGEN_NPROC"
