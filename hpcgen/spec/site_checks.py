"""Whether the keys of a merged profile agree with each other."""

import re

from hpcgen.errors import Report, did_you_mean
from hpcgen.spec.site import Site


def check_references(site: Site, report: Report) -> None:
    if site.default_queue and site.queues and not site.queue_named(site.default_queue):
        remedy = did_you_mean(site.default_queue, site.queues) or "Add it under `queues`."
        report.error("bad-profile", "default_queue", f"there is no queue named `{site.default_queue}`", remedy)
    for key, rules in {"node": site, **{f"queues.{name}.node": queue for name, queue in site.queues.items()}}.items():
        for missing in (name for name in rules.node if name not in site.node_types):
            remedy = did_you_mean(missing, site.node_types) or "Add it under `node_types`."
            report.error("bad-profile", key, f"there is no node type named `{missing}`", remedy)
    for name, queue in site.queues.items():
        if not re.fullmatch(r"[^\s,]+", name):
            remedy = "Use `aliases` for more names."
            report.error("bad-profile", f"queues.{name}", "a queue's name cannot hold a space or a comma", remedy)
        for alias in queue.aliases:
            if (owner := site.queue_named(alias)) != name:
                report.error("bad-profile", f"queues.{name}.aliases", f"`{alias}` already names the queue `{owner}`")
    for name, node in site.node_types.items():
        for key, entries in (("gpu_cpus", node.gpu_cpus), ("gpu_nics", node.gpu_nics)):
            if entries and node.gpus is not None and len(entries) != node.gpus:
                message = f"there are {len(entries)} entries for {node.gpus} GPUs"
                remedy = "Give one for each GPU, and quote any with a comma."
                report.error("bad-profile", f"node_types.{name}.{key}", message, remedy)
        if node.gpus_by_model and node.gpu_model:
            report.error(
                "bad-profile",
                f"node_types.{name}.gpus_by_model",
                "`gpu_model` says that all are alike",
                "Keep one of the two.",
            )
        elif node.gpus is not None and (named := sum((node.gpus_by_model or {}).values())) > node.gpus:
            report.error(
                "bad-profile", f"node_types.{name}.gpus_by_model", f"these make {named} GPUs, but `gpus` is {node.gpus}"
            )
        if node.usable_cpus == 0:
            report.error(
                "bad-profile", f"node_types.{name}.reserved_cpus", "every CPU is reserved", "List ids, not a count."
            )
    if fault := site.settings.fault():
        report.error("bad-profile", f"{site.scheduler}.{fault[0]}", *fault[1:])
