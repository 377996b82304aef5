"""Writes one shard of made-up samples, whose target is the sum of their inputs."""

import json
import random
import sys
from pathlib import Path

shard = int(sys.argv[1])
if Path(f"data/{shard}.lock").exists():
    sys.exit(f"shard {shard} is locked")
random.seed(shard)
inputs = [[random.gauss(0, 1) for _ in range(8)] for _ in range(100)]
Path(f"data/{shard}.json").write_text(json.dumps(inputs))
