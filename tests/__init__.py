import os
import sys

# Many images forbid bytecode. Then each worker would compile Hypothesis, and each process of a test hpcgen.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
