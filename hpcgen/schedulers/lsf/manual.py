"""The values that bsub's options take, and which options go together, from IBM's command reference for 10.1."""

import functools

from hpcgen.schedulers.lsf import values
from hpcgen.schedulers.manual import Clash, Manual, Need, Unfit, ValueCheck, written_like
from hpcgen.schedulers.stated import count

_INTERACTIVE = "-I|-Ip|-Is|-IS|-ISp|-ISs|-IX"
_FROM_FILE = "-json|-yaml|-jsdl|-jsdl_strict"
_ON_COMMAND_LINE = "If you mean that, give it on bsub's command line."

_VALUES: dict[str, ValueCheck] = {
    **dict.fromkeys(("-W", "-We", "-c", "-wt", "-ptl", "-eptl"), values.run_limit),
    **dict.fromkeys(("-b", "-t"), values.moment),
    **dict.fromkeys(("-M", "-C", "-D", "-F", "-S", "-v", "-cn_mem", "-ln_mem"), values.amount),
    **dict.fromkeys(("-nnodes", "-p", "-T", "-sp", "-smt"), count),
    **dict.fromkeys(("-mig", "-core_isolation", "-ln_slots"), functools.partial(count, least=0)),
    **dict.fromkeys(("-csm", "-step_cgroup"), written_like("[yn]", "Write `y` or `n`.")),
    "-jsm": written_like("[ynd]", "Write `y`, `n` or `d`."),
    "-n": values.slots,
    "-J": values.job_name,
    "-gpu": values.gpu_keys,
    "-L": written_like(r"/.*", "Give the shell's absolute path, like `/bin/bash`."),
    "-freq": written_like(r"[0-9]+(?:\.[0-9]*)?(?:[GMK]Hz)?", "Write it like `2.5GHz`."),
    "-notify": written_like(r"(?:exit|done|start|suspend| )+", "Use exit, done, start and suspend, with spaces."),
    "-Q": written_like(r"(?:all|EXCLUDE|[0-9~() ])+", 'Write exit codes, like "99" or "all ~0".'),
}

MANUAL = Manual(
    values=_VALUES,
    unfit=[
        Unfit("-V", "makes bsub print its version and queue no job", "Remove it. LSF passes on your variables anyway."),
        Unfit("-h|-help", "makes bsub print its help and queue no job"),
        Unfit("-pack", "submits the jobs of another file, and goes with no other option", _ON_COMMAND_LINE),
        Unfit("-K", "makes bsub wait until the job has ended", _ON_COMMAND_LINE, mild=True),
        Unfit(_INTERACTIVE, "makes the job interactive: bsub waits, and the job ends with it", _ON_COMMAND_LINE, True),
        Unfit("-XF", "ties the job to the submitter's X11 session", _ON_COMMAND_LINE, mild=True),
    ],
    clashes=[
        Clash("-n", "-nnodes"),
        Clash("-csm [yY]", "-nnodes|-cn_cu|-ln_mem|-ln_slots"),
        Clash("-hostfile", "-n|-m|-R|-ext|-extsched"),
        Clash("-m", "-clusters"),
        Clash("-i", "-is"),
        Clash("-r", "-rn"),
        Clash(_INTERACTIVE, f"{_INTERACTIVE}|-K"),
        Clash("-XF", "-IX|-K|-r"),
        Clash(_FROM_FILE, _FROM_FILE),
        # IBM forbids the pair, and yet has it in an example.
        Clash("-N", "-Ne", "only one of them can count", mild=True),
    ],
    needs=[Need("-ti", "-w"), Need("-datagrp", "-data"), Need("-cn_mem", "-csm")],
)
