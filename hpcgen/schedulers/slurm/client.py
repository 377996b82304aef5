"""Slurm's commands: sbatch, squeue, sacct and scancel."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence

from hpcgen.errors import refusal
from hpcgen.model import Plan
from hpcgen.schedulers.client import Client, Record, State
from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.slurm.options import variable
from hpcgen.spec.ids import JobId, on_cluster

_SEPARATOR = "\x1f"
# scontrol fills log patterns in wrongly for arrays, while squeue gives them as typed.
_QUEUE_FIELDS = (
    "JobArrayID JobID Name State Reason exit_code Partition NodeList BatchHost UserName WorkDir STDOUT STDERR"
)
_ACCOUNT_FIELDS = "JobID,JobName,State,ExitCode,Partition,NodeList,WorkDir"
_AS_IN_QUEUE = "JobArrayID Name State exit_code Partition NodeList WorkDir"  # squeue's names for those
# A user's defaults for these commands would filter jobs out.
_FILTERS = ("SQUEUE_", "SCANCEL_", "SACCT_")

_STATES: dict[str, State] = {"COMPLETED": "done", "CANCELLED": "cancelled", "TIMEOUT": "timeout", "DEADLINE": "timeout"}
_STATES |= dict.fromkeys(("FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED"), "failed")
_STATES |= dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD"), "pending")
_STATES |= dict.fromkeys(("SUSPENDED", "STOPPED", "SPECIAL_EXIT"), "suspended")

# The options that sbatch takes from SBATCH_* variables too.
_FROM_VARIABLES = """--account --array --constraint --error --gpus --gpus-per-node --gres --job-name --mem-per-cpu
    --mem-per-gpu --mem --open-mode --output --partition --qos --reservation --signal --time"""


class SlurmClient(Client):
    # The second form is that of --parsable.
    accepted = re.compile(
        r"^(?:Submitted batch job |(?=\d+(?:;\S+)?\s*\Z))(?P<job>\d+)(?:(?: on cluster |;)(?P<cluster>[\w.-]+))?.*",
        re.MULTILINE,
    )
    unsure = re.compile("Socket timed out|Zero Bytes were transmitted|Unexpected message received")
    rehearsal = ("--test-only",)
    chatter = re.compile("lacks support for cpu binding")

    def overridden(self, plan: Plan) -> dict[str, str]:
        header = {directive.option: directive.value for directive in plan.directives}
        named = ((f"SBATCH_{variable(option)}", option) for option in _FROM_VARIABLES.split() if option in header)
        return {name: option for name, option in named if os.environ.get(name) not in (None, "", header[option])}

    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        groups = _by_cluster(jobs) or {None: []}
        return [record for cluster, ids in groups.items() for record in _in_queue(cluster, ids)]

    def history(self, job: JobId) -> list[Record]:
        if not shutil.which("sacct"):
            return []
        options = ["--noheader", "--allocations", "--parsable", f"--delimiter={_SEPARATOR}"]
        options += [f"--jobs={job._replace(cluster=None)}", *_choosing(job.cluster)]
        answer = ask(["sacct", *options, f"--format={_ACCOUNT_FIELDS}"], hide=_FILTERS)
        if answer.status and "storage is disabled" in answer.stderr:
            return []
        return [_record(row, job.cluster) for row in _rows(answer.checked(), _AS_IN_QUEUE)]

    def cancel(self, jobs: Sequence[JobId]) -> None:
        for cluster, ids in _by_cluster(jobs).items():
            answer = ask(["scancel", *_choosing(cluster), *ids], hide=_FILTERS)
            if answer.status != 0 or "scancel: error" in answer.stderr:  # some refusals leave the status at 0
                raise answer.failure()


def _by_cluster(jobs: Sequence[JobId]) -> dict[str | None, list[str]]:
    groups: dict[str | None, list[str]] = {}
    for job in jobs:
        groups.setdefault(job.cluster, []).append(str(job._replace(cluster=None)))
    return groups


def _choosing(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _in_queue(cluster: str | None, ids: Sequence[str]) -> list[Record]:
    which = f"--jobs={','.join(ids)}" if ids else f"--user={os.getuid()}"
    layout = ",".join(f"{field}:{_SEPARATOR}" for field in _QUEUE_FIELDS.split())
    options = ["--noheader", "--all", "--states=all", *_choosing(cluster), which, f"--Format={layout}"]
    answer = ask(["squeue", *options], hide=_FILTERS)
    if answer.status and "Invalid job id" in answer.stderr:
        return []
    return [_record(row, cluster) for row in _rows(answer.checked(), _QUEUE_FIELDS)]


def _rows(printed: str, fields: str) -> Iterator[dict[str, str]]:
    for row in printed.split(f"{_SEPARATOR}\n")[:-1]:
        first, *rest = row.split(_SEPARATOR)
        if len(rest) + 1 != len(fields.split()):
            raise refusal(f"cannot read this line of Slurm's: {row[:200]!r}")
        # What stands above the first field is the site's banner.
        yield dict(zip(fields.split(), [first.rpartition("\n")[2], *rest], strict=True))


def _record(row: dict[str, str], cluster: str | None) -> Record:
    """From squeue's row, or from sacct's, which has no reason and no logs."""
    word, exit_code = row["State"].partition(" ")[0], row["exit_code"]  # CANCELLED by 1000
    state = _STATES.get(word, "running")
    reason = word if state == "failed" and word != "FAILED" else row.get("Reason", "")
    output, error = (_log_path(row, row.get(stream, "")) for stream in ("STDOUT", "STDERR"))
    record = Record(
        id=on_cluster(cluster, row["JobArrayID"]),
        name=row["Name"],
        state=state,
        reason="" if reason == "None" else reason,
        queue=row["Partition"],
        hosts="" if row["NodeList"] == "None assigned" else row["NodeList"],
        output=output,
        error=None if error == output else error,
        folder=row["WorkDir"],
    )
    if not record.ended or not record.hosts:
        return record
    # Older versions of squeue print wait(2)'s number, the rest `status:signal`.
    status, signal = map(int, exit_code.split(":")) if ":" in exit_code else divmod(int(exit_code) & 0xFFFF, 256)
    return record._replace(status=128 + signal % 128 if signal else status)


def _log_path(row: dict[str, str], pattern: str) -> str | None:
    number, _, index = row["JobArrayID"].partition("_")
    if index.startswith("[") or pattern in ("", "N/A"):
        return None
    if index and pattern == f"{row['WorkDir']}/slurm-{row['JobID']}.out":  # squeue's guess where none was given
        pattern = "slurm-%A_%a.out"
    values = {"%": "%", "x": row["Name"], "u": row["UserName"], "N": row["BatchHost"], "s": "batch", "n": "0", "t": "0"}
    values |= {"j": row["JobID"], "J": row["JobID"], "A": number, "a": index or "4294967294"}

    def fill(token: re.Match[str]) -> str:
        return values[token[2]].zfill(min(int(token[1] or 0), 10) if token[2] in "jJAant" else 0)

    # A backslash anywhere turns the patterns off.
    name = re.sub(r"\\(.)", r"\1", pattern) if "\\" in pattern else re.sub(r"%(\d*)([%xuNsntjJAa])", fill, pattern)
    return os.path.join(row["WorkDir"], name)


CLIENT = SlurmClient()
