"""Holds a profile against the cluster that it describes. Nothing is submitted."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from hpcgen.admin.trials import trial_job
from hpcgen.errors import Diagnostic, HpcgenError, Origin, Report, counted, did_you_mean, refusal
from hpcgen.lifecycle.sending import rehearse
from hpcgen.pipeline import plan_job
from hpcgen.schedulers import optional_part
from hpcgen.spec.documents import Document, from_mapping, parse_document
from hpcgen.spec.fields import split_commas
from hpcgen.spec.profiles import Profile
from hpcgen.spec.schedulers import DESCRIPTORS
from hpcgen.spec.site import NodeType, Rules, Site
from hpcgen.templating import write_script
from hpcgen.units import format_duration, format_size

# A profile may round a node's memory down this far.
_ROUNDING = 0.9
_NOT_FOR_THIS_USER = re.compile("permi|denied|account", re.IGNORECASE)
_LIMITS = [key for key in Rules.model_fields if key.startswith(("max_", "min_")) and key != "max_walltime_by_nodes"]


def probed_site(scheduler: str) -> Site:
    if not (module := optional_part(scheduler, "probe")):
        raise refusal(f"hpcgen cannot probe {DESCRIPTORS[scheduler].title}", "Leave out --live.")
    return Site.model_validate(parse_document(module.probe().encode(), "<probe>").data)


def differences(profile: Profile, live: Site) -> list[Diagnostic]:
    """What the profile allows and the cluster does not is an error. The reverse may be policy, and is a note."""
    site, report = profile.site, Report(profile.files[0], profile.document.origins)
    for key, names in _queues_named(profile):
        for name in (name for name in split_commas(names) if name not in live.queues):
            remedy = did_you_mean(name, live.queues) or f"It has {', '.join(live.queues)}."
            report.error("cluster-differs", key, f"the cluster has no queue `{name}`", remedy)
    for queue in site.queues:
        if (partition := site.partition_of(queue)) in live.queues:
            _compare_limits(site, queue, live.rules_for(partition), report)
            _compare_nodes(site, site.rules_for(queue).node, live, live.rules_for(partition).node, queue, report)
    if not site.queues:
        _compare_nodes(site, site.node_types, live, live.node_types, None, report)
    elif unlisted := live.queues.keys() - {
        name for queue in site.queues for name in site.partition_of(queue).split(",")
    }:
        report.note("cluster-differs", "queues", f"the profile leaves out {', '.join(sorted(unlisted))}")
    _compare_models(site, live, report)
    _compare_settings(profile, live, report)
    return report.in_order()


def _queues_named(profile: Profile) -> Iterator[tuple[str, str]]:
    site = profile.site
    yield from ((f"queues.{queue}", site.partition_of(queue)) for queue in site.queues)
    if not site.queues:
        yield "default_queue", site.default_queue or ""
        yield "defaults.queue", profile.defaults[None].data.get("queue", "")


def _speller(key: str) -> Callable[[int], str]:
    return format_duration if "walltime" in key else format_size if "memory" in key else str


def _compare_limits(site: Site, queue: str, real: Rules, report: Report) -> None:
    rules, own = site.rules_for(queue), site.queues[queue]
    # Such a queue is a part of the scheduler's, and so is meant to have tighter limits.
    is_variant = bool(own.qos) or site.queue_named(site.partition_of(queue)) != queue
    for limit in _LIMITS:
        ours, theirs, spell = getattr(rules, limit), getattr(real, limit), _speller(limit)
        longest = max(rules.max_walltime_by_nodes.values(), default=0) if limit == "max_walltime" else 0
        if longest and longest < (ours or longest + 1):
            limit, ours = "max_walltime_by_nodes", longest
        if theirs is None or ours == theirs:
            continue
        key = limit if ours is not None and limit not in own.model_fields_set else f"queues.{queue}.{limit}"
        message = f"the cluster's limit for `{queue}` is {spell(theirs)}"
        if ours is None:
            report.note("cluster-differs", key, f"{message}, and the profile has none")
        elif (ours > theirs) == limit.startswith("max_"):
            # A QOS may lift its partition's limits, which the probe cannot see.
            say = report.note if own.qos else report.error
            say(
                "cluster-differs", key, f"{message}, not {spell(ours)}", "Jobs beyond it are refused, or wait for ever."
            )
        elif not is_variant:
            report.note("cluster-differs", key, f"{message}, and the profile's {spell(ours)} is tighter")


class _Gap(NamedTuple):
    key: str
    message: str
    is_error: bool


def _compare_nodes(
    site: Site, names: Iterable[str], live: Site, live_names: Iterable[str], queue: str | None, report: Report
) -> None:
    """Each node type is held against the most similar one in its queue."""

    def distance(gaps: list[_Gap]) -> tuple[bool, int, int]:
        return any(gap.key == "gpus" for gap in gaps), sum(gap.is_error for gap in gaps), len(gaps)

    real, where = [live.node_types[name] for name in live_names], f" in `{queue}`" if queue else ""
    for name in names if real else ():
        for gap in min((list(_gaps(site.node_types[name], node)) for node in real), key=distance):
            say = report.error if gap.is_error else report.note
            say("cluster-differs", f"node_types.{name}.{gap.key}", f"the most similar node{where} {gap.message}")


def _gaps(ours: NodeType, real: NodeType) -> Iterator[_Gap]:
    # Too few is wrong as well, since a job that takes a whole node would leave some idle.
    if None not in (ours.gpus, real.gpus) and ours.gpus != real.gpus:
        yield _Gap("gpus", f"has {counted(real.gpus or 0, 'GPU')}, not {ours.gpus}", is_error=True)
    if ours.gpus and real.gpu_vendor != "nvidia" and real.gpu_vendor != ours.gpu_vendor:  # the default may be a guess
        yield _Gap("gpu_vendor", f"has {real.gpu_vendor} GPUs", is_error=True)
    if real.cpus and ours.usable_cpus and real.cpus not in (ours.cpus, ours.usable_cpus):
        yield _Gap("cpus", f"has {counted(real.cpus, 'CPU')}, not {ours.cpus}", ours.usable_cpus > real.cpus)
    if real.memory and ours.memory and not _ROUNDING * real.memory <= ours.memory <= real.memory:
        message = f"has {format_size(real.memory)}, not {format_size(ours.memory)}"
        yield _Gap("memory", message, ours.memory > real.memory)


def _compare_models(site: Site, live: Site, report: Report) -> None:
    names_model = DESCRIPTORS[site.scheduler or ""].names_model

    def require(key: str, asked: str | None, real: set[str]) -> None:
        if asked and real and not any(names_model(asked, each) for each in real):
            remedy = f"It has {', '.join(sorted(real))}."
            report.error("cluster-differs", key, f"the cluster has no GPU `{asked}`", remedy)

    probed = [(key, value) for model in live.gpu_models.values() for key, value in model if value]
    for name, model in site.gpu_models.items():
        for key, asked in model:
            require(f"gpu_models.{name}.{key}", asked, {value for each, value in probed if each == key})
    # A model with no entry goes to the scheduler under its own name.
    for kind, node in site.node_types.items():
        for name in sorted((node.models or set()) - site.gpu_models.keys()):
            require(f"node_types.{kind}", name, {value for _, value in probed})


def _compare_settings(profile: Profile, live: Site, report: Report) -> None:
    site, scheduler = profile.site, profile.scheduler
    if "max_array_index" in live.model_fields_set and site.max_array_index != live.max_array_index:
        say = report.error if site.max_array_index > live.max_array_index else report.note
        message = f"the cluster's is {live.max_array_index}, not {site.max_array_index}"
        say("cluster-differs", "max_array_index", message)
    probed: Any = getattr(live, scheduler)
    for name in sorted(probed.model_fields_set & site.settings.model_fields_set):
        origin = report.origin(key := f"{scheduler}.{name}")
        if getattr(probed, name) != getattr(site.settings, name) and origin and origin.file not in profile.built_in:
            report.error("cluster-differs", key, "the cluster is set up otherwise", "`hpcgen profile probe` shows how.")


def rehearsals(profile: Profile, jobs: Sequence[Document]) -> tuple[int, list[Diagnostic]]:
    """For how many jobs the scheduler could be asked, and its refusals."""
    asked, refusals = 0, []
    for job, origin, key in (*((job, Origin(job.file), "") for job in jobs), *_trials(profile, jobs)):
        try:
            plan = plan_job(job, profile, force=bool(key), detached=True).plan
        except HpcgenError:  # its golden file says whether that is right
            continue
        try:
            asked += rehearse(plan, write_script(plan)) is not None
        except HpcgenError as error:
            asked += 1
            # The admin need not be among a queue's users.
            severity: Any = "note" if key and _NOT_FOR_THIS_USER.search(str(error)) else "error"
            changes = {"origin": origin, "key": key, "code": "cluster-differs", "severity": severity}
            refusals += [found._replace(**changes) for found in error.diagnostics]
    return asked, refusals


def _trials(profile: Profile, samples: Sequence[Document]) -> Iterator[tuple[Document, Origin | None, str]]:
    """A small job for each queue and GPU model, since no probe sees all that these name: a QOS, say, or a feature."""
    site, report = profile.site, Report(profile.files[0], profile.document.origins)
    account = next(({"account": job.data["account"]} for job in samples if job.data.get("account")), {})
    keys = {f"queues.{queue}": trial_job(site, queue, 1, 1) for queue in site.queues}
    for model in site.gpu_models:
        having = (
            name
            for name in site.queues
            if any(model in (site.node_types[kind].models or ()) for kind in site.rules_for(name).node)
        )
        keys[f"gpu_models.{model}"] = trial_job(site, next(having, None), 1, 1) | {"gpu": {"model": model}}
    for key, job in keys.items():
        yield from_mapping(job | account | {"walltime": "5m", "command": "true"}), report.origin(key), key
