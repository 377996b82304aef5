base: common.yaml
after: evaluate.yaml
command: python gather.py
