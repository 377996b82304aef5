base: common.yaml
after: train.yaml
sweep: {noise: [0, 0.1, 0.5]}
command: python evaluate.py "$noise"
