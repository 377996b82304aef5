# It names no scheduler, so that each cluster can put it on top of its own.
description: What holds on every cluster of the Example Centre
require: [account, walltime]
max_walltime: 3d
cpus_per_gpu: 8
templates: templates
defaults:
  modules: [cuda/12.4]
  output: "%x-%u-%j.out"
