"""What a job asks of its nodes: a chunk for each, or at some sites totals for the whole job."""

import re
from collections.abc import Iterator

from hpcgen.errors import Report
from hpcgen.model import Directive, Plan
from hpcgen.schedulers.pbs import COUNTS, RESOURCE
from hpcgen.spec.schedulers import BATCH_SYSTEMS, sections


def resources(plan: Plan, report: Report) -> list[Directive]:
    nodes, wanted = plan.request.nodes, plan.settings.resources
    counts = {name: count for name, count in _counts(plan, report).items() if count and name in wanted}
    # For the same name, the job's own comes last and counts.
    named = dict(each.partition("=")[::2] for each in (*wanted, *_chosen(plan, report)) if "=" in each)
    if plan.request.gpus_per_node:
        _note_what_pbs_lacks(plan, report)
    if plan.settings.request == "totals":
        _check_fills_nodes(plan, report)
        totals = {name: _amount(name, counts[name] * nodes) for name in ("ncpus", "ngpus", "mem") if name in counts}
        return [Directive(f"-l {name}", value) for name, value in (totals | named).items()]
    chunk = {name: _amount(name, count) for name, count in counts.items()} | named
    select = Directive("-l select", ":".join([str(nodes), *map("=".join, chunk.items())]), "nodes")
    # Left to itself, PBS puts several chunks on one host.
    place = ":".join(["scatter"] * (nodes > 1) + ["exclhost"] * _takes_hosts(plan))
    return [select, Directive("-l place", place, "nodes")] if place else [select]


def _takes_hosts(plan: Plan) -> bool:
    return plan.job.exclusive or bool(plan.request.memory and not plan.request.memory.megabytes and not plan.whole_node)


def _amount(name: str, count: int) -> str:
    if name != "mem":
        return str(count)
    return f"{count}mb" if count % 1024 else f"{count // 1024}gb"


def _counts(plan: Plan, report: Report) -> dict[str, int | None]:
    """For each node."""
    request = plan.request
    # Without ompthreads, each rank is told to use all of the chunk's CPUs. A job may ask to keep what it finds.
    keeps_threads = plan.job.env.get("OMP_NUM_THREADS") == "$OMP_NUM_THREADS"
    threads = None if keeps_threads else plan.cpus_per_rank
    values = (request.cpus_per_node, request.tasks_per_node, threads, request.gpus_per_node, _memory(plan, report))
    return dict(zip(COUNTS, values, strict=True))


def _memory(plan: Plan, report: Report) -> int | None:
    memory, of_node = plan.request.memory, plan.node.memory if plan.node else None
    if memory and memory.megabytes:
        return plan.request.memory_per_node
    is_raw = not memory and any(re.search(r"(?:\b|-l)mem=", raw) for raw in plan.job.directives)
    if is_raw or "mem" not in plan.settings.resources:
        return None
    if memory and not of_node:
        remedy = "Give an amount, or the node type's `memory` in the profile."
        report.error("unsupported", "memory", "PBS cannot be asked for all of a node's memory", remedy)
    elif not memory and plan.settings.needs_memory and not plan.site.memory_per_cpu:
        message = "the job asks for no memory, and PBS may then hold it to 256MB"
        report.note("missing-key", "memory", message, "Add `memory`, or set `pbs.default_memory` in the profile.")
    return of_node if memory else None


def _chosen(plan: Plan, report: Report) -> Iterator[str]:
    """The resources that `gpu.model` and `constraint` stand for."""
    wanted = []
    if model := plan.request.gpu_model:
        alias = plan.site.gpu_models.get(model)
        wanted += [("gpu.model", text) for text in [alias.chunk if alias else f"gpu_type={model}"] if text]
    for text in filter(None, re.split(r"\s*[&,:]+\s*", (plan.job.constraint or "").strip())):
        wanted.append(("constraint", text if "=" in text else f"{text}=True"))
    for key, text in wanted:
        if not RESOURCE.fullmatch(text) or text.partition("=")[0] in COUNTS:
            remedy = "Write NAME or NAME=VALUE, and join several with `&`. PBS has no `or`, and counts have their keys."
            report.error("bad-value", key, f"`{text.removesuffix('=True')}` is not a feature of a node", remedy)
        else:
            yield text


def _check_fills_nodes(plan: Plan, report: Report) -> None:
    """Given totals, the site packs them onto as few nodes as will hold them."""
    cpus = plan.node.usable_cpus if plan.node else None
    if (plan.request.nodes > 1 or plan.job.exclusive) and plan.request.cpus_per_node != cpus:
        key = "nodes" if plan.request.nodes > 1 else "exclusive"
        remedy = f"Ask for {cpus} CPUs on each." if cpus else "Give the node type's `cpus` in the profile."
        report.error("unsupported", key, "at this site, such a job must take all CPUs of its nodes", remedy)


def _note_what_pbs_lacks(plan: Plan, report: Report) -> None:
    gpu = plan.job.gpu
    lacking = {"mode": gpu.mode != "shared", "dedicated": not gpu.dedicated}
    lacking |= {key: bool(getattr(gpu, key)) for key in ("per_socket", "nvlink", "memory")}
    for key in (key for key, is_given in lacking.items() if is_given):
        others = sections(each for each in BATCH_SYSTEMS if f"gpu.{key}" in each.terms)
        remedy = f"If the site has a resource for it, name that in `constraint`. Or move it under {others}."
        report.note("ignored-key", f"gpu.{key}", "ignored, since PBS has no option for it", remedy)
    if gpu.mig:
        remedy = "Use `gpu.model` or `constraint`, with the site's name for the slice."
        report.error("unsupported", "gpu.mig", "PBS has no option for MIG devices", remedy)
