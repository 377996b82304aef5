"""Runs the steps that turn a job's documents into a plan."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hpcgen.errors import Report, note
from hpcgen.files import STDIN
from hpcgen.model import Launcher, Plan, SiteHeader
from hpcgen.resolve.checks import check_awaited, check_plan
from hpcgen.resolve.farms import check_sharing, resolve_farm
from hpcgen.resolve.header import note_left_behind, with_header
from hpcgen.resolve.log_files import check_log_files
from hpcgen.resolve.logs import with_logs
from hpcgen.resolve.queues import Fit, choose_queue
from hpcgen.resolve.shell_checks import check_shell
from hpcgen.resolve.shell_text import script_launches
from hpcgen.resolve.submit_only import set_aside_for_submit
from hpcgen.resolve.sweeps import check_header_keeps, resolve_array
from hpcgen.schedulers import scheduler_named
from hpcgen.spec.documents import Document
from hpcgen.spec.job import Bind, Job
from hpcgen.spec.layers import for_scheduler, merge
from hpcgen.spec.profiles import Profile


class Mode(NamedTuple):
    force: bool = False
    detached: bool = False
    interactive: bool = False


def resolve(
    documents: Sequence[Document],
    profile: Profile,
    arguments: Sequence[str],
    report: Report,
    mode: Mode,
    *,
    site_header: Callable[[Plan], SiteHeader] | None = None,
) -> Plan:
    """The plan for a job between its bases and its settings. Raises if the report ends up holding an error."""
    scheduler, force = scheduler_named(profile.scheduler), mode.force
    layers = [for_scheduler(document, scheduler.name, report) for document in documents]
    files = [document for document in documents if not document.file.startswith(("--", "<settings"))]
    note_left_behind(merge(files, append=False) if files[1:] else documents[0], scheduler, report)
    fit = choose_queue(layers, profile, report, force)
    plan, findings = _draft(fit, profile, report.file, tuple(arguments), mode.detached), fit.report
    if mode.interactive:
        plan = plan._replace(interactive=True, launches=True)
    if files[1:] and not mode.detached:
        plan = plan._replace(sources=(*plan.sources, *(document.file for document in files)))
    plan = set_aside_for_submit(plan, findings)
    _pass_on_notices(profile, fit.queue, report)
    _note_idle_drops(fit, documents)
    array = resolve_array(plan, findings, force)
    if fit.shape.member:
        plan = plan._replace(farm=resolve_farm(plan, fit.shape.member, array, findings, force))
    elif array:
        plan = plan._replace(array=array)
    plan = with_logs(plan, findings)
    if site_header and not findings.failed:  # a template sees the job's header, and what it adds is then part of that
        plan = plan._replace(site_header=site_header(with_header(plan, Report())))
    plan = with_header(plan, findings)
    check_log_files(plan, findings, force)
    check_header_keeps(plan, findings)
    check_sharing(plan, findings)
    check_awaited(plan, findings, force)
    check_plan(plan, {key for layer in layers for key in layer.origins}, findings)
    check_shell(plan, findings, force)
    report.extend(findings.diagnostics)
    report.raise_errors()
    return plan


def _pass_on_notices(profile: Profile, queue: str | None, report: Report) -> None:
    site, origins = profile.site, profile.document.origins
    if site.notice:
        report.extend([note(site.notice, origin=origins.get("notice"), code="notice")])
    if queue and (notice := site.queues[queue].notice):
        report.extend([note(notice, origin=origins.get(f"queues.{queue}.notice"), code="notice")])


def _note_idle_drops(fit: Fit, documents: Sequence[Document]) -> None:
    """Defaults serve many sites and queues, so only the job's own are told of."""
    for index, module in enumerate(fit.listed_modules):
        origin = fit.report.origin(key := f"modules.{index}") if module.startswith("-") else None
        if origin and any(origin.file == document.file for document in documents):
            remedy = f"If something else loads it, write `init: module unload {module[1:]}`."
            fit.report.note("no-such-module", key, f"no earlier list of modules has `{module[1:]}` to drop", remedy)


def _default_name(file: str) -> str:
    if file in (STDIN, "<job>") or file.startswith(("/dev/", "/proc/")):
        return "job"
    return os.fsencode(os.path.splitext(os.path.basename(file))[0]).decode(errors="replace")


def _draft(fit: Fit, profile: Profile, file: str, arguments: tuple[str, ...], detached: bool) -> Plan:
    job, shape, site, scheduler = fit.job, fit.shape, profile.site, scheduler_named(profile.scheduler)
    several_ranks = shape.ranks_follow_cpus or shape.ranks_per_node * job.nodes > 1
    return Plan(
        job=job,
        profile=profile,
        scheduler=scheduler,
        launcher=fit.launcher,
        request=shape.request,
        name=job.name or _default_name(file),
        queue=fit.names,
        queue_name=fit.queue or fit.names,
        qos=job.qos or (site.queues[fit.queue].qos if fit.queue else None),
        node=site.node_for(fit.rules),
        whole_node=job.exclusive or fit.rules.whole_node or scheduler.gives_whole_nodes(site),
        ranks_per_node=shape.ranks_per_node,
        cpus_per_rank=shape.cpus_per_rank,
        ranks_follow_cpus=shape.ranks_follow_cpus,
        visible=job.gpu.visible or fit.launcher.visible,
        bind=_who_binds(job, fit.launcher, several_ranks),
        launches=not job.script or script_launches(job, maybe=fit.launcher.name != "none"),
        arguments=arguments,
        sources=() if detached else (file, *profile.sources),
        detached=detached,
    )


def _who_binds(job: Job, launcher: Launcher, several_ranks: bool) -> Bind:
    if launcher.binds:
        return "none"
    return job.bind or ("gpu" if several_ranks and launcher.name != "none" else "none")
