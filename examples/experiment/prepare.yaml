base: common.yaml
array: 1-4
command: python prepare.py "$HPCGEN_INDEX"
