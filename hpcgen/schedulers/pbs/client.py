"""PBS's commands: qsub, qstat, qselect and qdel."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from hpcgen.model import Plan
from hpcgen.names import user_name
from hpcgen.schedulers.client import Client, Record
from hpcgen.schedulers.commands import Answer, ask
from hpcgen.schedulers.pbs import DESCRIPTOR
from hpcgen.schedulers.pbs.listing import Row, listed
from hpcgen.schedulers.pbs.records import (
    Id,
    first_number,
    is_made_up,
    may_have_successor,
    name_of,
    record,
    records_from,
    restarts,
)
from hpcgen.spec.ids import JobId, spans

_AT_ONCE = 500
_GONE = re.compile("Unknown Job Id|Job has finished")
_NO_HISTORY = "not configured to maintain job history"


class PbsClient(Client):
    accepted = re.compile(rf"^(?P<job>(?=\S*\.){DESCRIPTOR.id_form})$", re.MULTILINE)
    unsure = re.compile(r"[Tt]imed? ?out|End of File|Communication failure|Protocol error")
    disturbing = ("PBS_DPREFIX",)  # with which qsub ignores the whole header
    default_logs = {"%n.o%A": False, "%n.o%A.%a": False, "%n.e%A": True, "%n.e%A.%a": True}
    only_for_batch = ("-o", "-e", "-j", "-k")

    def interactive(self, plan: Plan, command: Sequence[str]) -> list[str]:
        # Unlike a script, a command does not start in a login shell, which is what sets PATH and `module`.
        login = ["/bin/bash", "-lc", f"exec {shlex.join(command)}"]
        return [*(plan.site.submit.command or ["qsub"]), "-I", *self.options(plan), "--", *login]

    def records(self, jobs: Sequence[JobId]) -> list[Record]:
        rows = _rows([id for job in jobs for id in _asked_as(job)] if jobs else _selected())
        successors = dict(_successors(rows))
        return [
            _continued(found, *successors[found.id]) if found.id in successors else found
            for found in records_from(rows)
        ]

    def with_element(self, job: JobId) -> JobId:
        return job._replace(element=job.element or Id.parse(job.job).element or "")

    def as_awaited(self, job: JobId, records: Sequence[Record]) -> JobId:
        """PBS takes an array's id without its brackets for an unknown job, and deletes what waits for that."""
        latest = dict(_successors(_rows([records[0].job]))).get(records[0].job)
        return job._replace(job=str(latest[0]) if latest else records[0].job)

    def cancel(self, jobs: Sequence[JobId]) -> None:
        rows = _rows([id for job in jobs for id in _asked_as(job)])
        named = [id for job in jobs for id in _named(job, map(Id.parse, rows))]
        wanted = {found.id for found in self.records(jobs) if any(job.includes(found.indices) for job in jobs)}
        named += [id for earlier, (id, _) in _successors(rows) if earlier in wanted]
        if named:
            _unless_gone(ask(["qdel", *map(str, dict.fromkeys(named))]))


def _asked_as(job: JobId) -> list[str]:
    id = Id.parse(job.job)
    if job.element.isdigit():
        return [str(id._replace(element=job.element))]
    if id.element is not None:
        return [str(id)]
    array = str(id._replace(element=""))
    return [array] if job.element else [str(id), array]  # a bare number may be either


def _named(job: JobId, known: Iterable[Id]) -> list[Id]:
    """PBS's ids for what the user has named."""
    id = Id.parse(job.job)
    own = [each for each in known if each.number == id.number]
    if job.element or id.element:
        indices = {str(index) for span in spans(job.element or id.element or "") for index in span}
        return [each for each in own if each.element in indices]
    return [each for each in own if not each.element]


def _unless_gone(answer: Answer) -> None:
    complaints = [line for line in answer.stderr.splitlines() if line.startswith(answer.program)]
    if answer.status is None or (answer.status and not (complaints and all(map(_GONE.search, complaints)))):
        raise answer.failure()


def _rows(ids: Sequence[str]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for some in (list(ids[start : start + _AT_ONCE]) for start in range(0, len(ids), _AT_ONCE)):
        # Without -E, qstat connects anew for each job, and soon runs out of ports.
        found, answer = listed(["qstat", "-x", "-E", "-t", "-f"], "Jobs", some)
        if _NO_HISTORY in answer.words:
            found, answer = listed(["qstat", "-E", "-t", "-f"], "Jobs", some)
            found = {name: row for name, row in found.items() if not is_made_up(row)}
        _unless_gone(answer)
        rows |= found
    return rows


def _selected(*options: str) -> list[str]:
    """The user's jobs. qstat cannot give their attributes without their ids."""
    answer = ask(["qselect", "-x", "-u", user_name(), *options])
    if _NO_HISTORY in answer.words:
        answer = ask(["qselect", "-u", user_name(), *options])
    return re.findall(r"^[0-9]+(?:\[\])?\.\S+$", answer.checked(), re.MULTILINE)


def _successors(rows: dict[str, Row]) -> Iterator[tuple[str, tuple[Id, Row]]]:
    """For each job that has submitted itself again after a checkpoint: its record's id, and the latest of its line."""
    requeued = {Id.parse(name): row for name, row in rows.items() if may_have_successor(row)}
    names = {name_of(row) for row in requeued.values()}
    others = _rows([id for name in names for id in _selected("-N", name)])
    ordered = sorted(((Id.parse(name), row) for name, row in others.items()), key=lambda pair: restarts(pair[1]))
    latest = {(first_number(id, row), id.element): (id, row) for id, row in ordered if restarts(row)}
    for id, row in requeued.items():
        if (last := latest.get((first_number(id, row), id.element))) and last[0] != id and id.element != "":
            yield record(id, row, {}).id, last


def _continued(first: Record, id: Id, row: Row) -> Record:
    latest = record(id, row, {})
    reason = "; ".join(filter(None, [f"continued as job {id}", latest.reason]))
    return latest._replace(id=first.id, aliases=first.aliases, reason=reason)


CLIENT = PbsClient()
