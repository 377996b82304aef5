"""Runs a model over a document, and words each failure for the person who wrote the file."""

from collections.abc import Sequence
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from hpcgen.errors import BadValue, Report, did_you_mean, nearest
from hpcgen.spec.documents import MAX_ERRORS, below
from hpcgen.spec.schedulers import DESCRIPTORS

Model = TypeVar("Model", bound=BaseModel)

# What submitit, dask-jobqueue, PSI/J and the schedulers call our keys.
_OUR_NAME_FOR = {
    alias: key
    for key, aliases in {
        "walltime": "time wall_time time_limit timelimit timeout_min duration runtime",
        "queue": "queue_name",
        "account": "project project_name",
        "name": "job_name jobname",
        "memory": "mem mem_gb mem_per_cpu mem_per_gpu mem_per_node ram",
        "nodes": "nnodes num_nodes node_count",
        "tasks": "ntasks np ranks process_count processes",
        "tasks_per_node": "ntasks_per_node nproc nproc_per_node ppn ptile ranks_per_node processes_per_node",
        "cpus_per_task": "cpus cores threads ncpus cpu_cores_per_process",
        "gpus_per_node": "gres ngpus num_gpus num count gpus_per_task",
        "gpu.model": "gpu_type gpu_model type",
        "gpu.memory": "gpu_memory",
        "gpu.mode": "gpu_mode",
        "gpu.mps": "mps",
        "command": "cmd executable run exec commands args arguments",
        "env": "environment envs export",
        "workdir": "chdir cwd directory",
        "output": "stdout log stdout_path",
        "error": "stderr stderr_path",
        "setup": "prologue job_script_prologue pre_launch",
        "cleanup": "epilogue teardown post_launch",
        "mail": "email mail_user mail_type",
        "after": "dependency depends_on",
        "container.image": "image",
        "timeouts.process_group": "nccl_timeout timeout",
        "profile": "scheduler site cluster",
    }.items()
    for alias in aliases.split()
} | {
    alias: key
    for each in DESCRIPTORS.values()
    for key, term in each.terms.items()
    for alias in (term, f"{each.name}_{term}")
}


def validate(model: type[Model], data: dict[str, Any], report: Report, path: str = "") -> Model | None:
    """The validated values, or None with the reasons in the report."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
        if errors[MAX_ERRORS:]:
            report.error(
                "bad-value",
                path,
                f"there are {len(errors):,} mistakes, of which only the first {MAX_ERRORS} are listed",
            )
        for error in errors[:MAX_ERRORS]:
            location = [part for part in error["loc"] if part != "[key]"]
            key = below(path, ".".join(map(str, location)))
            cause = error.get("ctx", {}).get("error")
            if isinstance(cause, BadValue):
                report.error("bad-value", key, str(cause), cause.remedy)
            elif error["type"] == "extra_forbidden":
                typed, known = str(location[-1]), keys_at(model, location[:-1])
                meant = _our_name(typed) or nearest(typed, known)
                report.error(
                    "unknown-key", key, "unknown key", _hint(typed, known), meant=meant if meant in known else ""
                )
            else:
                report.error("bad-value", key, "this should be a mapping", _mapping_hint(key, keys_at(model, location)))
        return None


def keys_at(model: Any, location: Sequence[int | str]) -> list[str]:
    for part in location:
        model = get_args(model)[1] if get_origin(model) is dict else model.model_fields[part].annotation
        if get_origin(model) is not dict and get_args(model):  # optional
            model = get_args(model)[0]
    return list(getattr(model, "model_fields", ()))


def _our_name(key: str) -> str:
    return _OUR_NAME_FOR.get(key.lower().lstrip("-").replace("-", "_"), "")


def _hint(key: str, known: list[str]) -> str:
    ours = _our_name(key)
    in_job, in_gpu = "command" in known, "mps" in known
    if ours and (in_job or (in_gpu and ours.startswith("gpu"))):
        return f"In hpcgen that is `{ours}`."
    if in_job and key in ("profile", *DESCRIPTORS):
        return "That key belongs at the top of a job file."
    if in_job:
        known = [*known, "profile", *DESCRIPTORS]
    if not key.isascii():
        return f"The key holds a character that only looks ordinary: {key!a}."
    if "max_walltime" in known and f"max_{key}" in known:
        return f"Write `max_{key}` for a limit, or put `{key}` under `defaults`."
    if in_job and key in ("description", "comment"):
        return "Write it as a `#` comment."
    if guess := did_you_mean(key, known):
        return guess
    if len(known) < 15:
        return f"The keys here are {', '.join(known)}."
    return f"`hpcgen schema {'job' if in_job else 'profile'}` lists the keys."


def _mapping_hint(key: str, known: list[str]) -> str:
    if key.rpartition(".")[2] == "gpu":
        return "For a number of GPUs, write `gpus_per_node`."
    return f"Its keys are {', '.join(known)}." if known else "Write `NAME: value` lines below it."
