"""Choosing a job's queue. Each queue has its own defaults, so the job is resolved for each one that is tried."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hpcgen.errors import HpcgenError, Report, did_you_mean, in_order
from hpcgen.launchers import LAUNCHERS
from hpcgen.model import Launcher
from hpcgen.resolve.header import raw_directives
from hpcgen.resolve.limits import Breach, breaches
from hpcgen.resolve.shape import Shape, fewest_nodes, resolve_shape
from hpcgen.schedulers import scheduler_named
from hpcgen.spec.documents import Document
from hpcgen.spec.fields import split_commas
from hpcgen.spec.job import Job
from hpcgen.spec.layers import merge
from hpcgen.spec.profiles import Profile
from hpcgen.spec.site import Rules, Site
from hpcgen.spec.validation import validate


class Fit(NamedTuple):
    """A job with one queue's defaults, and how it stands against that queue's rules."""

    queue: str | None
    job: Job
    launcher: Launcher
    rules: Rules
    shape: Shape
    breaches: list[Breach]
    report: Report
    listed_modules: Sequence[str]
    """With each `-NAME` that has dropped nothing."""
    names: str | None = None
    """Once it is chosen: the scheduler's names for the queue and its alternatives, joined by commas."""


_Attempt = Callable[[str | None], Fit]
_PROGRAM = frozenset({"command", "script"})


def choose_queue(layers: Sequence[Document], profile: Profile, report: Report, force: bool) -> Fit:
    """The queue that the job names; else the site's default if the job fits; else the first that it fits."""
    site = profile.site
    attempt = functools.partial(_attempt, layers=layers, profile=profile, outer=report)
    if not site.queues:
        fit = attempt(None)
        fit = fit._replace(names=",".join(split_commas(fit.job.queue or site.default_queue or "")) or None)
    else:
        stated = [profile.defaults[None], *layers]
        names, qos = split_commas(_last_text("queue", stated)), _last_text("qos", stated)
        if names[1:]:  # or each attempt would read the whole list again
            attempt = functools.partial(attempt, layers=[*layers, Document({"queue": names[0]}, {})])
        fit = _named(names, qos, site, attempt, force) if names else _unnamed(qos, site, attempt)
    for breach in fit.breaches:
        report_breach(fit.report, breach._replace(key=_as_written(breach.key, fit.report)), force)
    return fit


def report_breach(report: Report, breach: Breach, force: bool) -> None:
    if force:
        report.note("site-limit", breach.key, f"{breach.message} (forced)", kind=f"forced {breach.what} {breach.where}")
    else:
        report.error(
            "site-limit", breach.key, breach.message, f"{breach.remedy}\nIf the profile is out of date, use --force."
        )


def _last_text(key: str, layers: Sequence[Document]) -> str:
    value = next((layer.data[key] for layer in reversed(layers) if key in layer.data), None)
    return value if isinstance(value, str) else ""


def _named(names: list[str], qos: str, site: Site, attempt: _Attempt, force: bool) -> Fit:
    """The job names one queue, or several for the scheduler to choose from."""
    keys = {name: site.queue_named(name, qos) for name in names}
    fits = [attempt(key) for key in dict.fromkeys(keys.values()) if key] or [attempt(None)]
    fit = _best(fits, site, attempt)
    if not fit.breaches and not force:
        # A scheduler may refuse the whole list for one of them, or let the job wait there for ever.
        unfit = {other.queue: other.breaches[0] for other in fits if other.breaches}
        for queue, breach in unfit.items():
            fit.report.note("queue-choice", "queue", f"left out `{queue}`: {breach.message}", kind=f"left out {queue}")
        keys = {name: key for name, key in keys.items() if key not in unfit}
    for name in (name for name, key in keys.items() if not key):
        remedy = f"{did_you_mean(name, site.queues)} The queues are {', '.join(site.queues)}.".strip()
        fit.breaches.append(Breach("queue", f"the profile has no queue named `{name}`", remedy))
    partitions = (site.partition_of(key) if key else name for name, key in keys.items())
    return fit._replace(names=",".join(dict.fromkeys(partitions)))


def _unnamed(qos: str, site: Site, attempt: _Attempt) -> Fit:
    with_qos = [key for key, queue in site.queues.items() if qos and queue.qos == qos]
    fits: list[Fit] = []
    for queue in with_qos or site.open_queues():
        fits.append(attempt(queue))
        if not fits[-1].breaches and not fits[-1].report.failed:
            break
    if not fits:
        fit = attempt(None)
        fit.breaches.append(Breach("queue", "this site needs a queue", f"Name one of {', '.join(site.queues)}."))
        return fit
    fit = _best(fits, site, attempt)
    if fit.queue != fits[0].queue:
        reasons = (breach.message for breach in fits[0].breaches if breach not in fit.breaches)
        reason = next(reasons, f"the job does not suit `{fits[0].queue}`")
        fit.report.note("queue-choice", "queue", f"chose `{fit.queue}`, since {reason}", kind=f"chose {fit.queue}")
    return fit._replace(names=fit.queue and site.partition_of(fit.queue))


def _best(fits: list[Fit], site: Site, attempt: _Attempt) -> Fit:
    """The first that breaks no rule of its own queue. Failing that, the first, with the reasons of them all."""
    if not fits[0].queue or not (fits[0].breaches or fits[0].report.failed):
        return fits[0]
    # A missing account, say, is no reason to prefer another queue.
    tried = {fit.queue for fit in fits}
    others = [attempt(queue) for queue in site.queues if queue not in tried]
    shared = [breach for breach in fits[0].breaches if all(breach in fit.breaches for fit in (*fits, *others))]

    def own(fit: Fit) -> list[Breach]:
        return [breach for breach in fit.breaches if breach not in shared]

    if suitable := [fit for fit in fits if not own(fit)]:
        return min(suitable, key=lambda fit: fit.report.failed)
    reasons = own(fits[0])
    if len(fits) > 1:
        lines = [f"{fit.queue}: {breach.key}: {breach.brief}. {breach.remedy}" for fit in fits for breach in own(fit)]
        reasons = [Breach("queue", "the job fits no queue", "\n".join(lines))]
    if open_to_it := [str(fit.queue) for fit in others if not own(fit) and not fit.report.failed]:
        remedy = f"{reasons[-1].remedy}\nAs it is, the job fits {', '.join(open_to_it)}: name one with `queue`."
        reasons[-1] = reasons[-1]._replace(remedy=remedy)
    return fits[0]._replace(breaches=[*shared, *reasons])


def _attempt(queue: str | None, layers: Sequence[Document], profile: Profile, outer: Report) -> Fit:
    site = profile.site
    merged = merge([profile.defaults[queue], *layers])
    report = Report(outer.file, merged.origins)
    job = validate(Job, merged.data, report)
    if not merged.data.keys() & _PROGRAM and not any(found.meant in _PROGRAM for found in report.diagnostics):
        report.error(
            "missing-key", "command", "the job has nothing to run", "Add `command`, or `script` for several steps."
        )
    if not job:
        raise HpcgenError(*in_order([*outer.diagnostics, *report.diagnostics]))
    job = scheduler_named(profile.scheduler).adapt(job, site, report)
    if profile.defaults[queue].data:
        job = _without_unfit_defaults(job, {key for layer in layers for key in layer.data})
    launcher = LAUNCHERS[site.mpi if job.launcher == "mpi" else job.launcher]
    if job.gpu.model and (model := site.gpu_model_named(job.gpu.model)) != job.gpu.model:
        job = job.model_copy(update={"gpu": job.gpu.model_copy(update={"model": model})})
    rules = site.rules_for(queue, job.gpu.model)
    if job.gpus and not job.gpus_per_node and "nodes" not in job.model_fields_set:
        job = job.model_copy(update={"nodes": fewest_nodes(job, site, rules, report)})
    if options := site.launcher_options.get(launcher.name):
        job = job.model_copy(update={"launcher_args": options + job.launcher_args})
    shape = resolve_shape(job, launcher, rules, site.node_for(rules), report)
    found = breaches(shape.request, site, queue, job.gpu.memory if shape.request.gpus_per_node else None)
    if not job.cpus_per_task and not job.cpus_per_node and any(breach.key == "gpus_per_node" for breach in found):
        found = [breach for breach in found if breach.key != "cpus_per_task"]  # those CPUs only follow the GPUs
    if found and not shape.request.gpus_per_node and _asks_for_gpus_raw(job, profile):
        found = [breach for breach in found if breach.key != "gpus_per_node"]  # their number is not known
    if rules.require:
        implied = {"queue": queue or site.default_queue, "qos": queue and site.queues[queue].qos}
        given = implied | {"memory": shape.request.memory} | merged.data
        for key in (key for key in dict.fromkeys(rules.require) if not _is_given(key, given)):
            who = "this site" if key in site.require else f"queue `{queue}`"
            found.append(Breach(key, "", f"Add `{key}` to the job, or `--set {key}=VALUE`.", who, " requires it"))
    if rules.memory_per_cpu:  # it comes by itself, and cannot be asked for
        shape = shape._replace(request=shape.request._replace(memory=None))
    return Fit(queue, job, launcher, rules, shape, found, report, merged.data.get("modules", ()))


def _asks_for_gpus_raw(job: Job, profile: Profile) -> bool:
    scheduler = scheduler_named(profile.scheduler)
    # `with_header` reports the lines that cannot be read.
    return any("gpus" in scheduler.roles(raw) for raw in raw_directives(scheduler, job.directives, "", Report("")))


def _without_unfit_defaults(job: Job, stated: set[str]) -> Job:
    """A site's default gives way to what the user has written."""
    unfit = {
        "memory": job.memory and job.memory.per == "gpu" and not (job.gpus or job.gpus_per_node),
        "cpus_per_task": "cpus_per_node" in stated,
    }
    return job.model_copy(update={key: None for key, is_unfit in unfit.items() if is_unfit and key not in stated})


def _is_given(key: str, data: Any) -> bool:
    for part in key.split("."):
        spellings = (part, part.removesuffix("_per_node"), f"{part}_per_node")
        data = next((data[name] for name in spellings if name in data), None) if isinstance(data, dict) else None
    return data is not None


def _as_written(key: str, report: Report) -> str:
    """The user's own spelling of a key, so that the message points at their line."""
    spellings = (key, key.removesuffix("_per_node"), key.replace("_per_task", "_per_node"))
    return next((spelling for spelling in spellings if spelling in report.origins), key)
