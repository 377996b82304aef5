account: proj42
walltime: 3h
gpus: 1
command: python train.py
