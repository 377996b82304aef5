"""The code of every finding. They are stable: `--ignore` and people's tools rely on them."""

from typing import Literal, get_args

Code = Literal[
    # Of hand-written scripts, and of jobs with the same fault.
    "not-a-script", "no-directives", "template", "heterogeneous", "encoding", "no-shebang", "dead-directive",
    "misspelt-directive", "spaced-directive", "nested-directive", "foreign-directive", "bad-directive",
    "unknown-option", "unexpanded", "bad-value", "conflict", "repeated", "short-time", "job-group", "gpu-options",
    "no-span", "unreserved-memory", "task-count", "idle-nodes", "exclusive-gpu", "shared-gpu", "unassigned-gpus",
    "fixed-gpus", "gpu-from-rank", "forwarded-gpus", "early-rank", "nproc", "rendezvous", "hidden-gpus", "no-wait",
    "nccl-timeout", "foreign-variable", "log-folder", "log-name", "shared-log", "untrapped-signal", "site-limit",
    "site-syntax", "trailing-comment", "one-host", "array-dependency", "start-folder", "private-files", "cut-argument",
    "lost-status", "thread-count", "gpu-uuid",
    # Of jobs.
    "unreadable", "bad-yaml", "unknown-key", "missing-key", "unsupported", "ignored-key", "approximated", "left-behind",
    "overridden", "memory-scope", "bad-shell", "shell-slip", "sweep-slip", "index-shift", "unset-variable", "no-launch",
    "bad-launch", "own-launcher", "idle-gpus", "host-environment", "log-file", "no-such-module", "queue-choice",
    "profile-choice", "notice", "this-machine", "inherited-variable", "unknown-job",
    # Of profiles.
    "no-profile", "bad-profile", "bad-template", "open-walltime", "cluster-differs",
]  # fmt: skip

CODES = frozenset(get_args(Code))
