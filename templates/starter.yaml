# Check it:   hpcgen check job.yaml
# See it:     hpcgen plan job.yaml
# Submit it:  hpcgen render job.yaml | bsub    (or | qsub, or | sbatch)
# `hpcgen schema job` describes every key.

# profile: slurm            # your site; `hpcgen profile list` shows them
# queue: gpu
# account: my-project
walltime: 30m

nodes: 1
gpus_per_node: 1
cpus_per_task: 4
memory: 16GB                # per node

# modules: [cuda/12.4]
# conda: my-env             # or venv: .venv
# env:
#   OUT: ${HOME}/runs/${HPCGEN_JOB_ID}

local: {gpus_per_node: null} # `hpcgen run job.yaml` takes this machine's GPUs, if it has any

# launcher: mpi             # one rank per GPU; for PyTorch: torchrun
command: echo "rank $HPCGEN_RANK on $HOSTNAME has GPU $CUDA_VISIBLE_DEVICES"
