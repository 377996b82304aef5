"""What a header asks for, as the scheduler will read it."""

import contextlib
from collections.abc import Iterable, Iterator

from hpcgen.errors import BadValue, Diagnostic, Origin, Report
from hpcgen.model import Directive, Plan, Scheduler
from hpcgen.schedulers import optional_part
from hpcgen.schedulers.reading import Dialect, Reading, Use
from hpcgen.schedulers.stated import Findings


def read_back(plan: Plan, directives: Iterable[Directive]) -> Reading | None:
    """None for a scheduler whose scripts hpcgen cannot read."""
    if not (reader := optional_part(plan.scheduler.name, "reader")):
        return None
    dialect: Dialect = reader.DIALECT
    header = dialect.read(list(_lines(plan, directives)), (), Findings(""))
    return dialect.interpret(header, Use(launches=True, by_hpcgen=True), plan.site)


def as_submitted(plan: Plan) -> Plan:
    """The plan with the time, memory and queue of its header, which raw directives or a template may have set."""
    raw = plan.site_header or plan.job.directives or plan.settings.directives
    if not raw or not (reading := read_back(plan, plan.directives)):
        return plan
    request = plan.request._replace(walltime=reading.walltime or plan.request.walltime)
    if (
        reading.memory
        and (own := read_back(plan, plan.scheduler.directives(plan, Report())))
        and own.memory != reading.memory
    ):
        request = request._replace(memory=reading.memory)
    return plan._replace(request=request, queue=reading.queue or plan.queue)


def unknown_options(scheduler: str, lines: Iterable[tuple[str, Origin | None]]) -> Iterator[Diagnostic]:
    """Notes on directives that the scheduler lacks. They refuse nothing, since a site may add options."""
    reader = optional_part(scheduler, "reader")
    for line, origin in lines if reader else ():
        reader.DIALECT.read([line], (), findings := Findings(""))
        yield from (
            each._replace(origin=origin, severity="note") for each in findings.all if each.code == "unknown-option"
        )


def unknown_raw_options(scheduler: Scheduler, raws: Iterable[str], key: str, report: Report) -> Iterator[Diagnostic]:
    lines = (f"{scheduler.prefix} {raw.strip().removeprefix(scheduler.prefix)}" for raw in raws)
    return unknown_options(scheduler.name, ((line, report.origin(f"{key}.{at}")) for at, line in enumerate(lines)))


def _lines(plan: Plan, directives: Iterable[Directive]) -> Iterator[str]:
    for directive in directives:
        with contextlib.suppress(BadValue):  # which is reported where the header is written
            yield plan.scheduler.spell(directive)
