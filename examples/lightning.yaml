# Lightning on two nodes. It finds its ranks by itself, so the script is the same as on a workstation.
name: fit
walltime: 1h
nodes: 2
gpus_per_node: 4
cpus_per_task: 4
launcher: torch
command: python fit_lightning.py --nodes "$HPCGEN_NODES" --devices "$HPCGEN_NPROC"
