# A server on two GPUs, and six clients that take turns on the other two.
walltime: 1h
gpus_per_node: 4
cpus_per_task: 16
memory: 64GB
script: |
  launch --gpus 2 bash -c 'echo "serving on $CUDA_VISIBLE_DEVICES"; touch serving; sleep infinity' &
  server=$!
  until [[ -e serving ]]; do sleep 1; done
  clients=()
  for part in 1 2 3 4 5 6; do
      launch --gpus 1 bash -c 'echo "client $0 on $CUDA_VISIBLE_DEVICES"' "$part" &
      clients+=($!)
  done
  wait "${clients[@]}"
  kill "$server"
  rm serving
