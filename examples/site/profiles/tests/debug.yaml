profile: maple
account: proj42
queue: debug
walltime: 10m
gpus: 1
command: python train.py
