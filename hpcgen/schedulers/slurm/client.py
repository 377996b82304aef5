"""Slurm's commands: sbatch, squeue, sacct and scancel."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence

from hpcgen.errors import refusal
from hpcgen.model import Plan
from hpcgen.schedulers.client import Client, Record, State
from hpcgen.schedulers.commands import ask
from hpcgen.spec.ids import JobId, on_cluster

_SEPARATOR = "\x1f"
# scontrol fills log patterns in wrongly for arrays, while squeue gives them as typed.
_QUEUE_FIELDS = (
    "JobArrayID JobID Name State Reason exit_code Partition NodeList BatchHost UserName WorkDir STDOUT STDERR"
)
_ACCOUNT_FIELDS = "JobID JobName State ExitCode Partition NodeList WorkDir"
# A user's defaults for these commands would filter jobs out.
_FILTERS = ("SQUEUE_", "SCANCEL_", "SACCT_")

_STATES: dict[str, State] = {"COMPLETED": "done", "CANCELLED": "cancelled", "TIMEOUT": "timeout", "DEADLINE": "timeout"}
_STATES |= dict.fromkeys(("FAILED", "NODE_FAIL", "BOOT_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED"), "failed")
_STATES |= dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD"), "pending")
_STATES |= dict.fromkeys(("SUSPENDED", "STOPPED", "SPECIAL_EXIT"), "suspended")

_VARIABLES = {
    "SBATCH_ACCOUNT": "--account",
    "SBATCH_ARRAY_INX": "--array",
    "SBATCH_CONSTRAINT": "--constraint",
    "SBATCH_ERROR": "--error",
    "SBATCH_GPUS": "--gpus",
    "SBATCH_GPUS_PER_NODE": "--gpus-per-node",
    "SBATCH_GRES": "--gres",
    "SBATCH_JOB_NAME": "--job-name",
    "SBATCH_MEM_PER_CPU": "--mem-per-cpu",
    "SBATCH_MEM_PER_GPU": "--mem-per-gpu",
    "SBATCH_MEM_PER_NODE": "--mem",
    "SBATCH_OPEN_MODE": "--open-mode",
    "SBATCH_OUTPUT": "--output",
    "SBATCH_PARTITION": "--partition",
    "SBATCH_QOS": "--qos",
    "SBATCH_RESERVATION": "--reservation",
    "SBATCH_SIGNAL": "--signal",
    "SBATCH_TIMELIMIT": "--time",
}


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
        named = ((name, option) for name, option in _VARIABLES.items() if option in header)
        return {name: option for name, option in named if os.environ.get(name) not in (None, "", header[option])}

    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        groups = _by_cluster(jobs) or {None: []}
        return [record for cluster, ids in groups.items() for record in _in_queue(cluster, ids)]

    def history(self, job: JobId) -> list[Record]:
        if not shutil.which("sacct"):
            return []
        options = ["--noheader", "--allocations", "--parsable", f"--delimiter={_SEPARATOR}"]
        options += [f"--jobs={job._replace(cluster=None)}", *_choosing(job.cluster)]
        answer = ask(["sacct", *options, f"--format={_ACCOUNT_FIELDS.replace(' ', ',')}"], hide=_FILTERS)
        if answer.status and "storage is disabled" in answer.stderr:
            return []
        return _from(job.cluster, map(_accounted, _rows(answer.checked(), _ACCOUNT_FIELDS)))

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


def _from(cluster: str | None, records: Iterable[Record]) -> list[Record]:
    return [record._replace(id=on_cluster(cluster, record.id)) for record in records]


def _in_queue(cluster: str | None, ids: Sequence[str]) -> list[Record]:
    which = f"--jobs={','.join(ids)}" if ids else f"--user={os.getuid()}"
    layout = ",".join(f"{field}:{_SEPARATOR}" for field in _QUEUE_FIELDS.split())
    options = ["--noheader", "--all", "--states=all", *_choosing(cluster), which, f"--Format={layout}"]
    answer = ask(["squeue", *options], hide=_FILTERS)
    if answer.status and "Invalid job id" in answer.stderr:
        return []
    return _from(cluster, map(_queued, _rows(answer.checked(), _QUEUE_FIELDS)))


def _rows(printed: str, fields: str) -> Iterator[dict[str, str]]:
    for row in printed.split(f"{_SEPARATOR}\n")[:-1]:
        first, *rest = row.split(_SEPARATOR)
        if len(rest) + 1 != len(fields.split()):
            raise refusal(f"cannot read this line of Slurm's: {row[:200]!r}")
        # What stands above the first field is the site's banner.
        yield dict(zip(fields.split(), [first.rpartition("\n")[2], *rest], strict=True))


def _record(id: str, name: str, word: str, reason: str, exit_code: str, hosts: str) -> Record:
    state = _STATES.get(word, "running")
    if state == "failed" and word != "FAILED":
        reason = word
    hosts = "" if hosts == "None assigned" else hosts
    record = Record(id, name, state, "" if reason == "None" else reason, hosts=hosts)
    if not record.ended or not hosts:
        return record
    # Older versions of squeue print wait(2)'s number, the rest `status:signal`.
    status, signal = map(int, exit_code.split(":")) if ":" in exit_code else divmod(int(exit_code) & 0xFFFF, 256)
    return record._replace(status=128 + signal % 128 if signal else status)


def _queued(row: dict[str, str]) -> Record:
    record = _record(row["JobArrayID"], row["Name"], row["State"], row["Reason"], row["exit_code"], row["NodeList"])
    output, error = (_log_path(row, row[stream]) for stream in ("STDOUT", "STDERR"))
    return record._replace(
        queue=row["Partition"], output=output, error=None if error == output else error, folder=row["WorkDir"]
    )


def _accounted(row: dict[str, str]) -> Record:
    word = row["State"].partition(" ")[0]  # CANCELLED by 1000
    record = _record(row["JobID"], row["JobName"], word, "", row["ExitCode"], row["NodeList"])
    return record._replace(queue=row["Partition"], folder=row["WorkDir"])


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
