"""A job's GPU request in the syntax of the site's LSF version."""

import re

from hpcgen.errors import BadValue, Report
from hpcgen.model import Directive, Plan
from hpcgen.schedulers.lsf import LsfSettings
from hpcgen.schedulers.lsf.releases import has, require
from hpcgen.units import divide_up, format_size

MIG_SLICES = frozenset(
    {f"{gi}" for gi in (1, 2, 3, 4, 7)} | {f"{gi}/{ci}" for gi in (1, 2, 3, 4, 7) for ci in range(1, gi + 1)}
) - {"4/3", "7/5", "7/6"}
# LSF's own for AMD is the last. Without it, any of the others would count.
_AMD_LISTS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")


def syntax(settings: LsfSettings) -> str:
    by_version = "extended" if has(settings, "gtile") else "basic" if has(settings, "-gpu") else "legacy"
    return settings.gpu_syntax or by_version


def gpu_request(plan: Plan, slots: int, report: Report) -> tuple[list[Directive], list[tuple[str, str]]]:
    """The directives and the `-R` sections that ask for the job's GPUs."""
    gpu, settings = plan.job.gpu, plan.settings
    alias = plan.site.gpu_models.get(plan.request.gpu_model or "")
    sections = [("select", alias.select)] if alias and alias.select else []
    extras = _extras(plan, alias.gmodel if alias else plan.request.gpu_model, report)
    _refuse_illegal(plan, report)
    count = _count(plan, slots, report)
    variables = _variables(plan, report)
    if syntax(settings) == "legacy":
        resource = "ngpus_excl_p" if gpu.mode == "exclusive_process" else "ngpus_shared"
        if gpu.mode == "shared" and gpu.dedicated and "dedicated" in gpu.model_fields_set:
            remedy = "Use `gpu.mode: exclusive_process` to keep them off."
            report.note("approximated", "gpu.dedicated", "this LSF lets other jobs use a GPU in shared mode", remedy)
        return variables, [*sections, ("rusage", f"{resource}={count}")]
    # Always these four, because a key that is left out takes the queue's value or not, as the site is set up.
    value = f"num={count}:mode={gpu.mode}:mps={gpu.mps}:j_exclusive={'yes' if gpu.dedicated else 'no'}"
    directive = Directive("-gpu", ":".join([value, *extras]), "gpu")
    with report.at("unsupported", "gpus_per_node"):
        require(settings, "-gpu")
    return [directive, *variables], sections


def _variables(plan: Plan, report: Report) -> list[Directive]:
    if plan.uses_mps and syntax(plan.settings) == "legacy":
        with report.at("unsupported", "gpu.mps"):
            require(plan.settings, "-env")
        return [Directive("-env", "all,LSB_START_JOB_MPS=Y")]
    # LSF copies the submitter's variables. Where it sets no list of its own, that stale one would count.
    stale = _AMD_LISTS if plan.vendor == "amd" else ("CUDA_VISIBLE_DEVICES",)
    if not plan.uses_mps and plan.request.nodes == 1 and plan.vendor != "amd":
        return []
    if not has(plan.settings, "-env"):
        message = "this LSF cannot keep the submitter's CUDA_VISIBLE_DEVICES from the job's hosts"
        report.note("inherited-variable", "gpus_per_node", message, "Unset it before you submit.")
        return []
    return [Directive("-env", ",~".join(["all", *stale]))]


def _count(plan: Plan, slots: int, report: Report) -> str:
    gpus, settings = plan.request.gpus_per_node, plan.settings
    modern = syntax(settings) != "legacy"
    if modern and has(settings, "/host") and settings.gpu_scope != "host":
        # A bare number is per task under RESOURCE_RESERVE_PER_TASK.
        return f"{gpus}/host"
    if settings.gpu_scope == "slot":
        if gpus % slots:
            message = f"this site counts GPUs per slot, and {gpus} do not divide over the node's {slots} slots"
            report.error("unsupported", "gpus_per_node", message, "Ask for one CPU per rank, or use `bind: scheduler`.")
        return str(divide_up(gpus, slots))
    return str(gpus)


def _extras(plan: Plan, model: str | None, report: Report) -> list[str]:
    gpu, settings = plan.job.gpu, plan.settings
    # The key, whether the job uses it, LSF's feature, and its value.
    features = (
        ("gpus_per_node", plan.vendor == "amd", "gvendor", "amd"),
        ("gpu.per_socket", gpu.per_socket, "gtile", "'!'" if gpu.per_socket == "even" else gpu.per_socket),
        ("gpu.nvlink", gpu.nvlink, "glink" if has(settings, "glink") else "nvlink", "yes"),
        ("gpu.model", model, "gmodel", model and _model_name(model, report)),
        ("gpu.memory", gpu.memory, "gmem", format_size(gpu.memory or 0).removesuffix("B")),
        ("gpu.mig", gpu.mig, "mig", gpu.mig),
        ("gpu.mps", gpu.mps in ("per_socket", "per_gpu"), "mps per socket or GPU", None),
    )
    wanted = [(key, feature, value) for key, used, feature, value in features if used]
    for key, feature, _ in wanted:
        with report.at("unsupported", key):
            require(settings, feature)
            if syntax(settings) != "extended":
                raise BadValue(
                    f"{feature} needs LSB_GPU_NEW_SYNTAX=extend, which the profile says is off", "Remove it."
                )
    return [f"{feature}={value}" for _, feature, value in wanted if value]


def _model_name(model: str, report: Report) -> str:
    if not re.fullmatch(r"[\w.+-]+", model, re.ASCII):
        remedy = "Write it as `bhosts -gpu -w` does: without spaces, and with `_` for `/` and `-`."
        report.error("bad-value", "gpu.model", f"`{model}` is not an LSF GPU model", remedy)
    elif re.search(r"-(?![0-9.]+[MGT]?B?$)", model):
        remedy = f"Write `{model.replace('-', '_')}`, as `bhosts -gpu -w` does."
        report.error("bad-value", "gpu.model", "LSF reads what follows a `-` as the GPU's memory", remedy)
    return model


def _refuse_illegal(plan: Plan, report: Report) -> None:
    """LSF overrides some of these in silence rather than refuse them."""
    gpu, gpus = plan.job.gpu, plan.request.gpus_per_node
    if gpu.mode == "exclusive_process" and not gpu.dedicated:
        remedy = "Remove `gpu.dedicated`, or use `gpu.mode: shared`."
        report.error(
            "conflict", "gpu.dedicated", "a GPU in exclusive_process mode cannot be shared with other jobs", remedy
        )
    if plan.vendor == "amd" and gpu.mode == "exclusive_process":
        report.error("unsupported", "gpu.mode", "AMD GPUs have no exclusive_process mode", "Use `shared`.")
    if gpu.mig and gpu.mig not in MIG_SLICES:
        remedy = "Write GI or GI/CI. GI is 1, 2, 3, 4 or 7, CI is at most GI, and 4/3, 7/5 and 7/6 do not exist."
        report.error("bad-value", "gpu.mig", f"`{gpu.mig}` is not a MIG size", remedy)
    if isinstance(gpu.per_socket, int) and gpu.per_socket > gpus:
        message = f"{gpu.per_socket} GPUs on a socket are more than the {gpus} on the node"
        report.error("conflict", "gpu.per_socket", message, f"Write at most {gpus}, or `even`.")
    if gpu.mps == "per_socket" and not gpu.per_socket:
        message = "ranks find their MPS daemon only if each socket has the same number of the job's GPUs"
        report.note("approximated", "gpu.mps", message, "Add `gpu.per_socket: even`.")
