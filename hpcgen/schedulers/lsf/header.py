"""The `#BSUB` directives for a plan."""

import re

from hpcgen.errors import Report
from hpcgen.model import REQUEUE_STATUS, Directive, Plan
from hpcgen.schedulers.lsf import LsfSettings, requirements
from hpcgen.schedulers.lsf.gpus import gpu_request
from hpcgen.schedulers.lsf.releases import has, require
from hpcgen.units import divide_up, format_size

KILOBYTES_IN = {"KB": 1, "MB": 1 << 10, "GB": 1 << 20, "TB": 1 << 30, "PB": 1 << 40, "EB": 1 << 50, "ZB": 1 << 60}


def directives(plan: Plan, report: Report) -> list[Directive]:
    job = plan.job
    header = [Directive("-J", _name(plan, report), "name")]
    named = (("-q", plan.queue and plan.queue.replace(",", " "), "queue"), ("-P", job.account, "account"))
    header += [Directive(*entry) for entry in (*named, ("-U", job.reservation, "reservation")) if entry[1]]
    if job.walltime:
        header.append(Directive("-W", _clock(job.walltime), "walltime"))
    header += _whole_nodes(plan, report) if plan.settings.allocation == "nodes" else _slots(plan, report)
    header.append(Directive("-o", plan.output, "output"))
    if plan.error:
        header.append(Directive("-e", plan.error, "error"))
    header += _mail(plan, report) + _dependency(plan, report)
    if job.checkpoint:
        # LSF warns every process at once. Only a signal that they all ignore by default leaves the launchers alive.
        header.append(Directive("-wa", plan.scheduler.warning_signal(job)))
        header.append(Directive("-wt", str(divide_up(job.checkpoint.before, 60))))
        header += [Directive("-Q", str(REQUEUE_STATUS))] if job.checkpoint.requeue else []
    if plan.qos:
        remedy = 'For a service class, add `lsf: {directives: ["-sla NAME"]}`.'
        report.note("ignored-key", "qos", "ignored, since LSF has no QOS", remedy)
    return header


def _mail(plan: Plan, report: Report) -> list[Directive]:
    if not (mail := plan.job.mail):
        return []
    header = [Directive("-u", mail.to, "mail.to")] if mail.to else []
    header += [Directive("-B")] if "begin" in mail.when else []
    if "end" in mail.when:
        header.append(Directive("-N"))
    elif "fail" in mail.when and has(plan.settings, "-Ne"):
        header.append(Directive("-Ne"))
    elif "fail" in mail.when:
        report.note(
            "approximated", "mail.when", "this LSF cannot mail only on failure, so it mails however the job ends"
        )
        header.append(Directive("-N"))
    return header


def _dependency(plan: Plan, report: Report) -> list[Directive]:
    if not (conditions := _conditions(plan)):
        return []
    wait = Directive("-w", " && ".join(conditions))
    if has(plan.settings, "-ti"):
        return [wait, Directive("-ti")]
    report.note(
        "approximated",
        "after",
        "this LSF leaves a job waiting when its condition can no longer hold",
        "Then cancel it.",
    )
    return [wait]


def _conditions(plan: Plan) -> list[str]:
    after = plan.job.after
    # For an array, exit() needs every element to fail. But only exit() is sure to end a job that waits in vain.
    failures = (
        f"exit({job})" if job in plan.single_jobs else f"ended({job}) && !done({job})" for job, *_ in after.failed
    )
    # LSF pairs elements by their place, so arrays that differ can wait only as a whole.
    unlike = {job for job, array in plan.awaited_arrays if not (plan.array and plan.array.has_indices_of(array))}
    pairs = (f"done({id.job}{'' if id.job in unlike else '[*]'})" for id in after.each)
    return [*(f"done({id.job})" for id in after.ok), *pairs, *failures, *(f"ended({id.job})" for id in after.any)]


def index_shift(plan: Plan) -> int:
    """How far LSF's indices, which start at 1, lie above the user's. Part of a sweep keeps the whole one's."""
    return 1 if plan.array and (plan.array.origin == 0 or plan.job.sweep) else 0


def _name(plan: Plan, report: Report) -> str:
    if "[" in plan.name or "]" in plan.name:
        report.error(
            "bad-value", "name", f"LSF reads the brackets in `{plan.name}` as an array", "Set a `name` without them."
        )
    if not plan.array:
        return plan.name
    at_once = f"%{plan.array.at_once}" if plan.array.at_once else ""
    return f"{plan.name}[{plan.scheduler.numbered(plan).spell()}]{at_once}"


def _clock(seconds: int) -> str:
    hours, minutes = divmod(divide_up(seconds, 60), 60)
    return f"{hours}:{minutes:02}"


def _slots(plan: Plan, report: Report) -> list[Directive]:
    request = plan.request
    slots, sections = request.cpus_per_node, []
    if plan.bind == "scheduler":
        with report.at("unsupported", "bind"):
            require(plan.settings, "affinity[]")
        # With affinity, a slot is a task and its cores come on top.
        slots = request.tasks_per_node
        threads = plan.node.threads_per_core if plan.node else 1
        sections.append(("affinity", f"core({divide_up(request.cpus_per_node // slots, threads)})"))
    sections.append(("span", f"ptile={slots}" if request.nodes > 1 else "hosts=1"))
    if constraint := plan.job.constraint:
        if "[" in constraint or "]" in constraint:
            report.error("bad-value", "constraint", "LSF's select[] cannot hold brackets", "Write only the condition.")
        sections.append(("select", re.sub(r"\s*([&|])\1?\s*", r" \1\1 ", constraint)))
    gpus, gpu_sections = gpu_request(plan, slots, report) if request.gpus_per_node else ([], [])
    limit, memory_sections = _memory(plan, slots, report)
    requirement = Directive("-R", requirements.join(sections + memory_sections + gpu_sections), "constraint")
    takes_all_memory = request.memory and not request.memory.megabytes
    if takes_all_memory and not plan.whole_node:
        report.note(
            "approximated",
            "memory",
            "LSF can give all of a node's memory only with the whole node, so this job takes it",
        )
    exclusive = [Directive("-x")] if plan.job.exclusive or (takes_all_memory and not plan.whole_node) else []
    return [Directive("-n", str(request.nodes * slots)), requirement, *limit, *gpus, *exclusive]


def _memory(plan: Plan, slots: int, report: Report) -> tuple[list[Directive], list[tuple[str, str]]]:
    per_node, settings = plan.request.memory_per_node, plan.settings
    if not per_node:
        return [], []
    if not settings.memory_unit and not has(settings, "a unit in an amount"):
        remedy = "Set `lsf.memory_unit` in the profile to the site's LSF_UNIT_FOR_LIMITS."
        report.error(
            "unsupported",
            "memory",
            "this LSF takes only bare amounts, and the profile does not say of which unit",
            remedy,
        )
    in_scope = {"slot": divide_up(per_node, slots), "host": per_node, "job": per_node * plan.request.nodes}
    reserved = _amount(in_scope[settings.memory_scope or "host"], settings)
    if not settings.memory_scope and has(settings, "/host"):
        reserved += "/host"
    elif not settings.memory_scope and slots > 1:
        message = "reserved for each host, as LSF does by default; a site that counts per slot multiplies it"
        report.note("memory-scope", "memory", message, "Set `lsf.memory_scope` in the profile.")
    sections = [("rusage", f"mem={reserved}")]
    if settings.select_memory:
        sections.append(("select", f"mem>={_amount(per_node, settings)}"))
    # A limit in the wrong scope kills the job, so there is none unless the profile knows.
    limit = [Directive("-M", _amount(in_scope[settings.limit_scope], settings))] if settings.limit_scope else []
    return limit, sections


def _amount(megabytes: int, settings: LsfSettings) -> str:
    if not settings.memory_unit or (settings.memory_suffix and has(settings, "a unit in an amount")):
        return format_size(megabytes)
    return str(divide_up(megabytes << 10, KILOBYTES_IN[settings.memory_unit]))


def _whole_nodes(plan: Plan, report: Report) -> list[Directive]:
    """Sites that allocate with -nnodes. GPUs, cores and memory are jsrun's business there."""
    job, flags = plan.job, []
    if plan.uses_mps:
        flags.append("gpumps")
    elif plan.request.gpus_per_node and job.gpu.mode == "shared":
        flags.append("gpudefault")
    given = {"memory": job.memory, "constraint": job.constraint}
    given |= {f"gpu.{key}": getattr(job.gpu, key) for key in ("per_socket", "nvlink", "model", "memory")}
    for key in filter(given.get, given):
        report.note("ignored-key", key, "ignored, since this site allocates whole nodes with -nnodes")
    if job.gpu.mig or job.gpu.mps in ("per_socket", "per_gpu"):
        report.error(
            "unsupported", "gpu.mig" if job.gpu.mig else "gpu.mps", "a site that allocates with -nnodes cannot do this"
        )
    return [Directive("-nnodes", str(plan.request.nodes)), *[Directive("-alloc_flags", " ".join(flags))] * bool(flags)]
