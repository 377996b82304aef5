"""Container runtimes: what each needs of a job, and what it holds. Their words are in templates/containers."""

import os
import re
from typing import Literal

from hpcgen.errors import Report
from hpcgen.model import Plan
from hpcgen.shell.scanner import scan

# Set on the host, these describe the host's software.
_OF_THE_HOST = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
_DROPS_VARIABLES = re.compile(r"-[cfipuw]*[eC][cCefipuw]*|--(cleanenv|containall|compat)(=true)?")
# A container for each rank would cut NVLink, so these get one for all.
_ONE_PER_JOB = ("docker", "podman")


def check(plan: Plan, report: Report) -> None:
    container, runtime = plan.job.container, plan.job.container.runtime
    if not plan.launches:
        remedy = "Put `launch` before each program that should run in the container."
        report.error(
            "no-launch", "script", "the script never calls `launch`, so nothing would run in the container", remedy
        )
    for index, mount in enumerate(container.mounts):
        if "," in mount or not re.fullmatch(r"[^:]+(:[/$~][^:]*(:\w+)?)?", mount):
            remedy = "Write PATH, HOST:/inside or HOST:/inside:ro, with no comma."
            report.error("bad-value", f"container.mounts.{index}", f"`{mount}` is not a mount", remedy)
    if (container.image or "").startswith("-"):
        report.error(
            "bad-value", "container.image", "the runtime would read this as an option", "Start the path with `./`."
        )
    if runtime == "docker" and (container.image or "").endswith(".sif"):
        report.error("unsupported", "container.image", "docker cannot run a SIF file", "Use `runtime: apptainer`.")
    if runtime in _ONE_PER_JOB and plan.request.nodes > 1:
        report.error(
            "unsupported", "container.runtime", f"{runtime} serves one-node jobs", "Use apptainer or pyxis for several."
        )
    if runtime in _ONE_PER_JOB and plan.launcher.name in plan.scheduler.launchers:
        message = f"{plan.launcher.name} cannot start ranks inside one {runtime} container"
        report.error(
            "unsupported", "launcher", message, "Name the image's MPI, `openmpi` or `mpich`, or use apptainer."
        )
    if runtime == "pyxis" and "srun" not in plan.scheduler.launchers:
        report.error("unsupported", "container.runtime", "pyxis is part of Slurm", "Use apptainer here.")
    elif runtime == "pyxis" and plan.launcher.name in ("openmpi", "mpich", "intelmpi"):
        report.error(
            "unsupported", "launcher", "pyxis puts only what srun starts into a container", "Use `launcher: srun`."
        )
    if plan.uses_mps and runtime not in ("apptainer", "singularity"):
        report.error("unsupported", "gpu.mps", f"a {runtime} container cannot reach the MPS daemon", "Use apptainer.")
    if runtime in ("apptainer", "singularity"):
        for argument in filter(_DROPS_VARIABLES.fullmatch, container.args):
            report.error(
                "conflict",
                "container.args",
                f"`{argument}` drops the variables that tell a rank who it is",
                "Remove it.",
            )
    _check_host_software(plan, report)


def _check_host_software(plan: Plan, report: Report) -> None:
    for name in _OF_THE_HOST:
        if plan.job.env.get(name) is not None:
            message = f"this is worked out on the host, and replaces the image's {name}"
            report.note(
                "host-environment", f"env.{name}", message, "To add to the image's, set it in `container.setup`."
            )
    for key in ("conda", "venv"):
        if getattr(plan.job, key):
            report.note(
                "host-environment",
                key,
                "this is activated on the host, not in the container",
                "Activate it in `container.setup`.",
            )


def scope(plan: Plan) -> Literal["rank", "node", "job"] | None:
    """What one container holds. A per-node launcher is part of the image, like the PyTorch that it belongs to."""
    if not plan.job.container.image:
        return None
    return "job" if plan.job.container.runtime in _ONE_PER_JOB else "node" if plan.launcher.per_node else "rank"


def needs_launcher(plan: Plan) -> bool:
    """Whether only the scheduler's launcher can start it, even on the script's own host."""
    return bool(plan.job.container.image) and plan.job.container.runtime == "pyxis"


def template(plan: Plan) -> str:
    runtime = plan.job.container.runtime
    return {"singularity": "apptainer", "podman": "docker"}.get(runtime, runtime)


def passed_names(plan: Plan) -> tuple[str, ...]:
    """The variables that the job's own lines may set. Those that turn out to be exported are passed in."""
    job = plan.job
    texts = (plan.site.setup, job.init, job.setup, job.script, job.node_setup)
    assigned = (name for code in texts for name in scan(code).assigned)
    return tuple(dict.fromkeys([*job.env, *job.swept, *(name for name in assigned if name not in _OF_THE_HOST)]))


def mounts(plan: Plan) -> tuple[str, ...]:
    """Each as HOST:INSIDE[:OPTIONS], the working folder first. Docker takes a relative path for a volume's name."""
    by_place = {"${PWD}": ["${PWD}", "${PWD}"]}
    # The copy's links lead into the checkout, and a rank's wrapper may open its log from inside.
    outer = [plan.snapshot.checkout.replace("$", "$$")] if plan.snapshot else []
    outer = outer or ["${HPCGEN_SUBMIT_DIR}"] * bool(plan.rank_log and plan.job.workdir)
    for mount in (*outer, *plan.job.container.mounts):
        host, *rest = (re.sub("^~(?=/|$)", "${HOME}", part) for part in mount.split(":"))
        if not host.startswith(("/", "$")):
            host = f"${{PWD}}/{os.path.normpath(host)}".removesuffix("/.")
        parts = [host, *(rest or [host])]
        # Docker refuses two mounts in one place.
        by_place[re.sub(r"^\$PWD\b", "${PWD}", parts[1]).rstrip("/")] = parts
    return tuple(map(":".join, by_place.values()))
