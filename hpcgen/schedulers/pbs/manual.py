"""What qsub refuses, and the options with which it does not just queue a job."""

from hpcgen.schedulers.manual import Manual

MANUAL = Manual(values={}, unfit=(), clashes=(), needs=())
