# It names no queue, and is too long for the default one.
account: proj42
walltime: 2d
gpus: 2
command: python train.py
