# For every profile. It names no queue.
account: proj42
walltime: 1h
gpus: 1
memory: 8GB
command: python train.py
