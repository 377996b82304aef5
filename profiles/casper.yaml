description: NCAR Casper, GPU compute nodes
source: >-
  NCAR/HPC-Docs, docs/pbs/charging.md, docs/pbs/job-scripts and docs/compute-systems/casper/casper-node-types.md,
  May 2026
status: from the site's guide; not run there
extends: pbs
login_shell: true

require: [account, walltime, memory] # nodes are shared, and the guide states no default amount
max_walltime: 24h
min_gpus: 1 # this file describes only the GPU nodes
defaults:
  gpu: {model: a100-80gb} # without a type, a job could get either maker's GPU, or one that other users share
default_queue: casper
queues:
  casper: {node: [a100-80gb, h100, v100x4, v100x8], max_gpus: 32}
  mi300a:
    partition: casper
    node: mi300a
    whole_node: true
    min_gpus_per_node: 4
    max_gpus: 8
    defaults: {gpu: {model: mi300a}}

node_types:
  a100-80gb: {cpus: 128, memory: 992GB, gpus: 4, gpu_model: a100-80gb}
  h100: {cpus: 64, memory: 985GB, gpus: 4, gpu_model: h100}
  v100x4: {cpus: 36, memory: 768GB, gpus: 4, gpu_model: v100}
  v100x8: {cpus: 36, memory: 1152GB, gpus: 8, gpu_model: v100}
  mi300a: {cpus: 96, memory: 470GB, gpus: 4, gpu_vendor: amd, gpu_model: mi300a}
gpu_models:
  a100-80gb: {chunk: gpu_type=a100_80gb}
  h100: {chunk: gpu_type=h100}
  v100: {chunk: gpu_type=v100}
  mi300a: {chunk: gpu_type=mi300a}
