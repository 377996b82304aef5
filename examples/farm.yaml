# Forty one-GPU runs in one job on two nodes. Each GPU takes the next run as soon as it falls free.
walltime: 4h
nodes: 2
gpus_per_node: 4
cpus_per_task: 4    # for each run
memory: 64GB
sweep:
  lr: [1e-2, 1e-3, 1e-4, 1e-5]
  seed: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
farm: {gpus: 1, retries: 1}
command: echo "training with lr=$lr and seed=$seed on GPU $CUDA_VISIBLE_DEVICES"
