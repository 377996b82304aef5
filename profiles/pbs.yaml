description: Any PBS Professional or OpenPBS cluster
status: run on OpenPBS 23.06, with stand-in GPUs; not on Altair's
scheduler: pbs
mpi: openmpi
max_array_index: 9999
