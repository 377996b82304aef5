"""The final header: generated directives, then the site's raw ones, then the job's, then its template's."""

import functools
from collections.abc import Iterator, Sequence

from hpcgen.errors import BadValue, Report
from hpcgen.model import SHAPE_ROLES, Directive, Plan, Role, Scheduler
from hpcgen.spec.documents import Document
from hpcgen.spec.schedulers import DESCRIPTORS

_KEYS_FOR = {"nodes": "`nodes`", "tasks": "`tasks_per_node`", "cpus": "`cpus_per_task`", "gpus": "`gpus_per_node`"}


def with_header(plan: Plan, report: Report) -> Plan:
    scheduler = plan.scheduler
    header = scheduler.directives(plan, report)
    taken_over: set[Role] = set()
    for rules in (plan.settings, plan.job):
        if not rules.omit and not rules.directives:
            continue
        trusted = rules is not plan.job
        prefix = f"{scheduler.name}." * trusted
        findings = Report(plan.profile.files[0], plan.profile.document.origins) if trusted else report
        header = _omit(plan, header, rules.omit, prefix, findings, trusted)
        raws = list(raw_directives(scheduler, rules.directives, prefix, findings))
        for raw in raws:
            taken_over |= (roles := scheduler.roles(raw))
            if not trusted:
                _check_roles(plan, raw, roles, findings)
        header = scheduler.override(header, raws, findings)
        if raws:  # or `omit` alone would load the manual
            scheduler.check_raw(header, raws, plan.site, findings)
        report.extend(findings.diagnostics if trusted else ())
    site = None
    if plan.site_header:
        from hpcgen.resolve.site_header import SiteLines  # which few sites need

        site = SiteLines(plan, plan.site_header, report)
        header = site.merged_into(header)
        taken_over |= site.roles
    plan = scheduler.settle_header(plan._replace(directives=tuple(header), raw_roles=frozenset(taken_over)), report)
    above, directives, below = site.arranged(plan.directives) if site else ((), plan.directives, ())
    lines = []
    for directive in directives:
        try:
            lines.append(_spell(scheduler, directive))
        except BadValue as problem:
            report.error("bad-directive", directive.key, str(problem), problem.remedy)
    return plan._replace(header=(*above, *lines, *below))


@functools.lru_cache(maxsize=256)
def _spell(scheduler: Scheduler, directive: Directive) -> str:
    return scheduler.spell(directive)


def note_left_behind(job: Document, scheduler: Scheduler, report: Report) -> None:
    """Names another scheduler's raw directives, unless the job shows that it has thought of this one's."""
    sections = {name: section for name in DESCRIPTORS if isinstance(section := job.data.get(name), dict)}
    if not scheduler.allocates or "directives" in sections.get(scheduler.name, ()):
        return
    remedy = (
        f"Add what {scheduler.title} needs under `{scheduler.name}: {{directives: []}}`, which also ends this note."
    )
    for name, section in sections.items():
        lines = section.get("directives") or []
        for index, line in enumerate(lines if isinstance(lines, list) else [lines]):
            last = isinstance(lines, str) or index == len(lines) - 1
            message = f"`{line}` is left behind on {scheduler.title}"
            report.note("left-behind", f"{name}.directives.{index}", message, remedy * last, kind="left behind")


def raw_directives(scheduler: Scheduler, lines: Sequence[str], prefix: str, report: Report) -> Iterator[Directive]:
    for index, line in enumerate(lines):
        with report.at("bad-directive", key := f"{prefix}directives.{index}"):
            yield from (directive._replace(key=key) for directive in scheduler.split(line))


def _starts_ranks(plan: Plan) -> bool:
    return plan.launcher.name != "none"


def _omit(
    plan: Plan, header: list[Directive], options: Sequence[str], prefix: str, report: Report, trusted: bool
) -> list[Directive]:
    keys: dict[str, str] = {}
    for index, option in enumerate(options):
        with report.at("bad-directive", key := f"{prefix}omit.{index}"):
            if not option.startswith("-"):
                raise BadValue(f"`{option}` is not an option", "Write it with its dashes, like `-x` or `--mem`.")
            keys.setdefault(plan.scheduler.canonical(option), key)
    for directive in header:
        if directive.option in keys and not trusted:
            roles = plan.scheduler.roles(directive)
            if (_starts_ranks(plan) and roles & SHAPE_ROLES) or ("gpus" in roles and plan.request.gpus_per_node):
                message = f"without {directive.option}, the header would not ask for what the script uses"
                report.error("conflict", keys[directive.option], message, "Keep it.")
            elif ("cpus" in roles and plan.job.cpus_per_task) or ("tasks" in roles and plan.request.tasks_per_node > 1):
                message = f"without {directive.option}, the job's own count is not asked for"
                report.note("ignored-key", keys[directive.option], message, "Take it out of `omit`.")
    return [directive for directive in header if directive.option not in keys]


def _check_roles(plan: Plan, raw: Directive, roles: set[Role], report: Report) -> None:
    for role in sorted(roles & SHAPE_ROLES):
        if _starts_ranks(plan):
            message = f"{raw.option} changes the job's {role}, so the header and the launch would disagree"
            report.error("conflict", raw.key, message, f"Use {_KEYS_FOR[role]} instead.")
        elif role == "gpus" and plan.request.gpus_per_node and "binding" not in roles:
            report.error(
                "conflict", raw.key, f"{raw.option} and the job's keys both ask for GPUs", "Keep one of the two."
            )
        elif role == "nodes" and plan.job.command and plan.request.cpus_per_node > 1:
            report.note(
                "idle-nodes", raw.key, "the command runs on one host, and cannot use CPUs that this puts on others"
            )
    if roles & {"output", "error"} and plan.job.checkpoint:
        report.error(
            "conflict", raw.key, "a requeued job must know its log, to append to it", "Use `output` and `error`."
        )
