"""The code of every finding about a script. They are stable: `--ignore` and people's tools rely on them."""

CODES = frozenset(
    """not-a-script no-directives template heterogeneous encoding no-shebang
    dead-directive misspelt-directive spaced-directive nested-directive foreign-directive bad-directive unknown-option
    unexpanded bad-value conflict repeated short-time job-group gpu-options no-span unreserved-memory task-count
    idle-nodes exclusive-gpu shared-gpu unassigned-gpus fixed-gpus gpu-from-rank forwarded-gpus early-rank nproc
    rendezvous hidden-gpus no-wait nccl-timeout foreign-variable
    log-folder log-name shared-log untrapped-signal site-limit site-syntax""".split()  # noqa: SIM905
)
