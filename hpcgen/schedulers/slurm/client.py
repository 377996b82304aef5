"""Slurm's commands: sbatch, squeue, sacct and scancel."""

import os
import re
import shutil
from collections.abc import Sequence

from hpcgen.model import Plan
from hpcgen.schedulers.client import Client, Record
from hpcgen.schedulers.slurm.accounting import accounted
from hpcgen.schedulers.slurm.log_names import without_escapes
from hpcgen.schedulers.slurm.options import variable
from hpcgen.schedulers.slurm.records import SEPARATOR, Row, is_revoked, query, records_from, rows_in
from hpcgen.spec.ids import JobId

_FIELDS = "JobArrayID JobID Name State Reason exit_code Partition NodeList BatchHost UserName WorkDir STDOUT STDERR"
_FIELDS += " StartTime TimeUsed RestartCnt"
_SLUID_PATTERN = re.compile(r"%\d*S")
_TOO_LATE = re.compile("Invalid job id|already completing or completed|already finished")

# The options that sbatch takes from SBATCH_* variables too, and prefers to the header's.
_USERS_CHOICE = """--account --constraint --error --job-name --mem-per-cpu --mem-per-gpu --mem --output --partition
    --qos --reservation --time"""
# The script counts on what its header says of these, so no variable may set one of the same line.
_SCRIPTS_NEEDS = (
    "--gres --gpus --gpus-per-node --gpus-per-socket --gpus-per-task --gpu-bind --tres-bind --tres-per-task",
    "--requeue --no-requeue",
    "--array",
    "--open-mode",
    "--signal",
)


class SlurmClient(Client):
    # The second form is that of --parsable.
    accepted = re.compile(
        r"^(?:Submitted batch job |(?=\d+(?:;\S+)?\s*\Z))(?P<job>\d+)(?:(?: on cluster |;)(?P<cluster>[\w.-]+))?.*",
        re.MULTILINE,
    )
    unsure = re.compile("Socket timed out|Zero Bytes were transmitted|Unexpected message received")
    disturbing = ("SBATCH_WAIT",)
    rehearsal = ("--test-only",)
    forgets_elements = True
    keeps_indices = True
    only_for_batch = ("--output", "--error", "--input", "--open-mode", "--ignore-pbs", "--requeue", "--no-requeue")
    chatter = re.compile("lacks support for cpu binding")

    def interactive(self, plan: Plan, command: Sequence[str]) -> list[str]:
        # Like the batch step, an interactive one sees all of the job's part of its node, and holds none of it.
        return ["salloc", *self.options(plan), "srun", "--interactive", "--preserve-env", "--pty", *command]

    def overridden(self, plan: Plan) -> dict[str, str]:
        header = {directive.option: directive.value for directive in plan.directives}
        named = ((_variable(option), option) for option in _USERS_CHOICE.split() if option in header)
        return {name: option for name, option in named if os.environ.get(name) not in (None, "", header[option])}

    def withheld(self, plan: Plan) -> dict[str, str]:
        header = {directive.option: directive.value for directive in plan.directives}
        rivals: dict[str, str] = {}
        for options in map(str.split, _SCRIPTS_NEEDS):
            if stated := next((option for option in options if option in header), None):
                differing = (each for each in options if os.environ.get(_variable(each)) != header.get(each))
                rivals |= {name: stated for name in map(_variable, differing) if name in os.environ}
        return rivals

    def unescaped(self, log: str) -> str:
        return without_escapes(log).replace("%", "%%") if "\\" in log else log

    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        found = []
        for cluster, group in (_by_cluster(jobs) or {None: []}).items():
            # squeue takes no range of elements.
            ids = dict.fromkeys(str(job.whole if job.is_range else job) for job in group)
            numbers = [id for id in ids if id[0].isdigit()]
            rows = _in_queue(cluster, numbers) if numbers or not ids else []
            # Only the question ties a SLUID to its job.
            for sluid in ids.keys() - numbers:
                rows += [row | {"AskedAs": sluid} for row in _in_queue(cluster, [sluid])]
            found += records_from(rows, cluster)
        return found

    def history(self, job: JobId) -> list[Record]:
        return records_from(accounted(job), job.cluster) if shutil.which("sacct") else []

    def cancel(self, jobs: Sequence[JobId]) -> None:
        for cluster, group in _by_cluster(jobs).items():
            answer = query("scancel", cluster, *map(str, group))
            complaints = re.findall("scancel: error.*", answer.stderr)
            # Some refusals leave the status at 0.
            if (
                answer.status is None
                or (answer.status and not complaints)
                or not all(map(_TOO_LATE.search, complaints))
            ):
                raise answer.failure()


def _variable(option: str) -> str:
    return f"SBATCH_{variable(option)}"


def _by_cluster(jobs: Sequence[JobId]) -> dict[str | None, list[JobId]]:
    groups: dict[str | None, list[JobId]] = {}
    for job in jobs:
        groups.setdefault(job.cluster, []).append(job._replace(cluster=None))
    return groups


def _in_queue(cluster: str | None, ids: Sequence[str]) -> list[Row]:
    options = [f"--jobs={','.join(ids)}" if ids else f"--user={os.getuid()}"]
    rows = _squeue(cluster, options, _FIELDS.split())
    if any(map(is_revoked, rows)):
        options.append("--federation")
        rows = _squeue(cluster, options, _FIELDS.split())
    # Few logs' names need this field, and squeue has it only from 25.11.
    if any(_SLUID_PATTERN.search(row["STDOUT"] + row["STDERR"]) for row in rows):
        sluids = {row["JobID"]: row["Sluid"] for row in _squeue(cluster, options, ["JobID", "Sluid"])}
        rows = [row | {"Sluid": sluids.get(row["JobID"], "")} for row in rows]
    return rows


def _squeue(cluster: str | None, options: Sequence[str], fields: Sequence[str]) -> list[Row]:
    layout = ",".join(f"{field}:{SEPARATOR}" for field in fields)
    answer = query("squeue", cluster, "--noheader", "--all", "--states=all", *options, f"--Format={layout}")
    if answer.status and re.search("Invalid job id|Invalid job format specification: Sluid", answer.stderr):
        return []
    return rows_in(answer.checked(), fields)


CLIENT = SlurmClient()
