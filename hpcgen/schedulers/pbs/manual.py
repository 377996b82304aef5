"""What qsub refuses, and the options with which it does not just queue a job."""

from hpcgen.errors import BadValue
from hpcgen.schedulers.manual import Clash, Manual, Need, Unfit, ValueCheck, written_like
from hpcgen.schedulers.pbs import options, values

_ON_COMMAND_LINE = "If you mean that, give it on qsub's command line."
_OF_A_CHUNK = "-l (?:ncpus|ngpus|mpiprocs|ompthreads|mem|vmem|host|vnode|arch)"
_OF_TORQUE = "".join(sorted(options.TORQUE_FLAGS | options.TORQUE_WITH_VALUE))


def letters(pattern: str, remedy: str) -> ValueCheck:
    """Unlike a word, an option's letter must be in lower case."""
    check = written_like(pattern, remedy)
    return lambda text: check(text if text.islower() else "")


def _time_limit(text: str) -> None:
    if not values.duration(text):
        raise BadValue("with no time at all, PBS kills the job", "Give a time, or leave it out.")


MANUAL = Manual(
    values={
        **{f"-l {name}": values.amount for name in values.CHUNK_COUNTS},
        **{f"-l {name}": values.size for name in ("mem", "vmem", "pmem", "pvmem")},
        **{f"-l {name}": values.duration for name in ("cput", "pcput", "min_walltime", "max_walltime")},
        "-l walltime": _time_limit,
        "-l select": values.select,
        "-l place": values.place,
        "-N": values.name,
        "-o": values.log_path,
        "-e": values.log_path,
        "-J": values.array,
        "-v": values.variables,
        "-W depend": values.dependency,
        "-W umask": written_like("[0-7]{1,4}", "Write it like `0022`."),
        "-W max_run_subjobs": values.amount,
        "-a": written_like(r"(?:[0-9]{2}){2,6}(?:\.[0-9]{2})?", "Write it like `1630` or `203001310800`."),
        "-p": written_like("[+-]?[0-9]{1,4}", "Give a number from -1024 to 1023."),
        "-j": letters("oe|eo|n", "Use oe, eo or n."),
        "-k": letters("[doe]{1,3}|n", "Use some of d, o and e, or n."),
        "-m": letters("[abej]+|n", "Use some of a, b, e and j, or n."),
        "-r": letters("[yn]", "Use y or n."),
        "-R": letters("[oe]{1,2}", "Use o, e or oe."),
    },
    unfit=[
        Unfit("-I", "asks for a terminal, and the script's commands are not run", _ON_COMMAND_LINE),
        Unfit("-W block=(?i:true|t|y|1)", "makes qsub wait until the job has ended", _ON_COMMAND_LINE, mild=True),
        Unfit("-z", "keeps qsub from printing the job's id", _ON_COMMAND_LINE, mild=True),
        Unfit(
            rf"-[{_OF_TORQUE}]|-l procs|-l nodes=\S*:n?gpus",
            "is Torque's, and PBS refuses it",
            "Use `select`, -J and `cd`; `hpcgen import` translates most of a Torque script.",
        ),
    ],
    clashes=[
        Clash("-l select", _OF_A_CHUNK),
        Clash("-l select|-l place", "-l nodes"),
        Clash("-J", "-r n"),
        Clash(r"-J \S*%\d+", "-W max_run_subjobs"),
        Clash("-l walltime", "-l min_walltime|-l max_walltime"),
    ],
    needs=[Need("-l place", "-l select"), Need(r"-m \w*j\w*", "-J"), Need("-X", "-I")],
)
