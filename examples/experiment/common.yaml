walltime: 10m
output: logs/
snapshot: true
