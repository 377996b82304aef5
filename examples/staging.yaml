# Each node copies the input to its own disk. The results come back also if the job is cancelled or runs out of time.
walltime: 2h
nodes: 2
gpus_per_node: 2
memory: 16GB
launcher: mpi
setup: mkdir -p "results/$HPCGEN_JOB_ID"
node_setup: |
  SCRATCH=$(mktemp -d)
  cp count.py "$SCRATCH"
rank_setup: |
  [[ $HPCGEN_NIC != mlx* ]] || UCX_NET_DEVICES=$HPCGEN_NIC:1
command: wc -l "$SCRATCH/count.py" >"$SCRATCH/result.$HPCGEN_RANK"
node_cleanup: |
  find "$SCRATCH" -name 'result.*' -exec cp -t "results/$HPCGEN_JOB_ID" {} +
  rm -r "$SCRATCH"
