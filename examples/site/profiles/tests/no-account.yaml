# The policy must refuse it.
walltime: 1h
command: hostname
