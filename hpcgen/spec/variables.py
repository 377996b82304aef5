"""Which names a job may give to its variables."""

import re
from typing import Any

from hpcgen.errors import BadValue
from hpcgen.spec.fields import text

WITH_DEFAULT = ("OMP_NUM_THREADS", "CUDA_DEVICE_ORDER")
"""The script sets these, unless `env` does."""

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# Bash refuses, ignores or acts on an assignment to these.
_OF_BASH = re.compile(
    r"_|BASH(?!_ENV$)(?:_\w+|OPTS|PID)?|DIRSTACK|EPOCH(?:SECONDS|REALTIME)|E?UID|FUNCNAME|GROUPS|HISTCMD|IFS|LINENO"
    r"|OPTIND|PIPESTATUS|PPID|(?:OLD)?PWD|S?RANDOM|SECONDS|SHELLOPTS|SHLVL"
)
_OF_HPCGEN = re.compile(
    r"hpcgen_\w*|HPCGEN_(?:(?:LOCAL_)?(?:RANK|SIZE)|GPU|JOB_ID|JOB_NAME|SUBMIT_DIR|NODES|HOSTS|CPUS_PER_TASK|INDEX"
    r"|NPROC|RESTART)"
)


def variable_name(value: Any) -> str:
    name = text(value)
    if not _NAME.fullmatch(name):
        raise BadValue(f"`{name}` is not a variable name", "Use letters, digits and `_`, and no digit first.")
    if _OF_BASH.fullmatch(name):
        raise BadValue(f"`{name}` belongs to bash", "Choose another name.")
    if _OF_HPCGEN.fullmatch(name):
        raise BadValue(f"the script sets `{name}` itself", "Choose another name.")
    return name
