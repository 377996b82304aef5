"""Container runtimes: the words that put a program inside, and at which stage they stand."""

from __future__ import annotations

import os
import re
from typing import Literal, NamedTuple

from hpcgen.errors import Report
from hpcgen.model import Code, Plan
from hpcgen.shell import quoting

# Variables that the script or a launcher sets for the ranks. Inside, they must win over the image's.
_OURS = (
    "HPCGEN_.*|PET_.*|OMP_NUM_THREADS|CUDA_DEVICE_ORDER|MASTER_ADDR|MASTER_PORT|(LOCAL_|NODE_|GROUP_)?RANK"
    "|(LOCAL_)?WORLD_SIZE|DEEPSPEED_TIMEOUT|INSTRUCTLAB_.*|TORCH_NCCL_.*"
)
_ASSIGNED = re.compile(r"(?<![\w$./=-])([A-Za-z_]\w*)\+?=", re.ASCII)
_EXPORTED = re.compile(r"\b(?:export|read|for)((?:[ \t]+[-\w]+)+)", re.ASCII)
# Set on the host, these describe the host's software.
_OF_THE_HOST = ("PATH", "LD_LIBRARY_PATH", "LD_PRELOAD")
_DROPS_VARIABLES = re.compile(r"-[cfipuw]*[eC][cCefipuw]*|--(cleanenv|containall|compat)(=true)?")
# A container for each rank would cut NVLink, so these get one for all.
_ONE_PER_JOB = ("docker", "podman")


class Enclosure(NamedTuple):
    """How a job gets into its container."""

    around: Literal["rank", "node", "job"]
    """Whether `words` stand before the program, a node's launcher or the job's."""
    opening: Code = Code()
    """Job stage: runs first."""
    preparation: Code = Code()
    words: tuple[str, ...] = ()
    setup: Code = Code()
    """Runs first once inside."""
    before_srun: Code = Code()
    srun_options: tuple[str, ...] = ()


def check(plan: Plan, report: Report) -> None:
    container, runtime = plan.job.container, plan.job.container.runtime
    if not plan.launches:
        remedy = "Put `launch` before each program that should run in the container."
        report.error("script", "the script never calls `launch`, so nothing would run in the container", remedy)
    for index, mount in enumerate(container.mounts):
        if "," in mount or not re.fullmatch(r"[^:]+(:[/$~][^:]*(:\w+)?)?", mount):
            remedy = "Write PATH, HOST:/inside or HOST:/inside:ro, with no comma."
            report.error(f"container.mounts.{index}", f"`{mount}` is not a mount", remedy)
    if (container.image or "").startswith("-"):
        report.error("container.image", "the runtime would read this as an option", "Start the path with `./`.")
    if runtime == "docker" and (container.image or "").endswith(".sif"):
        report.error("container.image", "docker cannot run a SIF file", "Use `runtime: apptainer`.")
    if runtime in _ONE_PER_JOB and plan.request.nodes > 1:
        report.error("container.runtime", f"{runtime} serves one-node jobs", "Use apptainer or pyxis for several.")
    if runtime in _ONE_PER_JOB and plan.launcher.name in plan.scheduler.launchers:
        message = f"{plan.launcher.name} cannot start ranks inside one {runtime} container"
        report.error("launcher", message, "Name the image's MPI, `openmpi` or `mpich`, or use apptainer.")
    if runtime == "pyxis" and "srun" not in plan.scheduler.launchers:
        report.error("container.runtime", "pyxis is part of Slurm", "Use apptainer here.")
    elif runtime == "pyxis" and plan.launcher.name in ("openmpi", "mpich", "intelmpi"):
        report.error("launcher", "pyxis puts only what srun starts into a container", "Use `launcher: srun`.")
    if plan.uses_mps and runtime not in ("apptainer", "singularity"):
        report.error("gpu.mps", f"a {runtime} container cannot reach the MPS daemon", "Use apptainer.")
    if runtime in ("apptainer", "singularity"):
        for argument in filter(_DROPS_VARIABLES.fullmatch, container.args):
            report.error("container.args", f"`{argument}` drops the variables that tell a rank who it is", "Remove it.")
    _check_host_software(plan, report)


def _check_host_software(plan: Plan, report: Report) -> None:
    for name in _OF_THE_HOST:
        if plan.job.env.get(name) is not None:
            message = f"this is worked out on the host, and replaces the image's {name}"
            report.note(f"env.{name}", message, "To add to the image's, set it in `container.setup`.")
    for key in ("conda", "venv"):
        if getattr(plan.job, key):
            report.note(key, "this is activated on the host, not in the container", "Activate it in `container.setup`.")


def enclose(plan: Plan) -> Enclosure | None:
    container = plan.job.container
    if not container.image:
        return None
    if container.runtime == "pyxis":
        enclosure = _pyxis(plan)
    else:
        enclosure = _docker(plan) if container.runtime in _ONE_PER_JOB else _apptainer(plan)
    if not container.setup.strip():
        return enclosure
    settings = (
        f"hpcgen_setup={quoting.quote_lines(container.setup.rstrip())}",
        f'hpcgen_strict_setup={int(plan.job.strict)} hpcgen_setup_arguments=("${{hpcgen_arguments[@]}}")',
    )
    setup = Code(('hpcgen_set_up_container "${hpcgen_setup_arguments[@]}"',), ("container_setup",))
    return enclosure._replace(opening=Code.join(enclosure.opening, *settings), setup=setup)


def _choose_variables(plan: Plan, *more: str) -> Code:
    """Of the names that the job's own lines mention, those that turn out to be exported are passed in."""
    job = plan.job
    code = "\n".join((plan.site.setup, job.init, job.setup, job.script))
    mentioned = [*_ASSIGNED.findall(code), *re.findall(r"(?<!\S)[A-Za-z_]\w*", " ".join(_EXPORTED.findall(code)))]
    names = [*job.env, *(axis.name for axis in (job.sweep.axes if job.sweep else ()))]
    names += [name for name in mentioned if name not in _OF_THE_HOST]
    pattern = "|".join(dict.fromkeys([_OURS, *more, *names]))
    return Code((f"hpcgen_choose_variables {quoting.quote(pattern)}",), ("container",))


def _require_runtime(plan: Plan) -> Code:
    return Code((f"hpcgen_require_runtime {_runtime(plan)}",), ("container",))


def _runtime(plan: Plan) -> str:
    return quoting.quote(plan.program(plan.job.container.runtime))


def _mounts(plan: Plan) -> list[str]:
    """Each as HOST:INSIDE[:OPTIONS], the working folder first. Docker takes a relative path for a volume's name."""
    by_place = {"${PWD}": ["${PWD}", "${PWD}"]}
    for mount in plan.job.container.mounts:
        host, *rest = (re.sub("^~(?=/|$)", "${HOME}", part) for part in mount.split(":"))
        if not host.startswith(("/", "$")):
            host = f"${{PWD}}/{os.path.normpath(host)}".removesuffix("/.")
        parts = [host, *(rest or [host])]
        # Docker refuses two mounts in one place.
        by_place[re.sub(r"^\$PWD\b", "${PWD}", parts[1]).rstrip("/")] = parts
    return [quoting.quote_expanding(":".join(parts)) for parts in by_place.values()]


def _arguments(plan: Plan) -> list[str]:
    return [quoting.quote_expanding(argument) for argument in plan.job.container.args]


def _apptainer(plan: Plan) -> Enclosure:
    container, gpus = plan.job.container, plan.request.gpus_per_node
    words = [_runtime(plan), "exec"]
    if gpus:
        words.append("--rocm" if plan.vendor == "amd" else "--nv")
    words += [f"--bind {mount}" for mount in _mounts(plan)]
    words += ['--pwd "$PWD"', *_arguments(plan), quoting.quote_expanding(container.image or "")]
    # `singularity` is often Apptainer, which complains of each variable that has only the old prefix.
    prefixes = "APPTAINER" if container.runtime == "apptainer" else "SINGULARITY APPTAINER"
    preparation = Code.join(
        _require_runtime(plan),
        _choose_variables(plan, *((plan.gpu_variable, "CUDA_MPS_PIPE_DIRECTORY") if gpus else ())),
        Code((f"hpcgen_override_image {prefixes}",), ("apptainer",)),
    )
    # The first host is asked early, so that one line says what is missing and not one for each rank.
    opening = _require_runtime(plan) if plan.scheduler.starts_on_node(plan.site) else Code()
    return Enclosure(_innermost(plan), opening, preparation, tuple(words))


def _innermost(plan: Plan) -> Literal["node", "rank"]:
    """A per-node launcher is part of the image, like the PyTorch that it belongs to."""
    return "node" if plan.launcher.per_node else "rank"


def _pyxis(plan: Plan) -> Enclosure:
    lines = []
    if plan.request.gpus_per_node and plan.vendor == "nvidia":
        lines += [
            "# Without these, enroot puts no driver into the container.",
            "export NVIDIA_VISIBLE_DEVICES=all",
            "export NVIDIA_DRIVER_CAPABILITIES=${NVIDIA_DRIVER_CAPABILITIES:-compute,utility}",
        ]
    options = [
        f"--container-image={quoting.quote_expanding(plan.job.container.image or '')}",
        f"--container-mounts={','.join(_mounts(plan))}",
        '--container-workdir="$PWD"',
        f'--container-env="{plan.gpu_variable}$(printf ,%s "${{hpcgen_passed[@]}}")"',
        *_arguments(plan),
    ]
    return Enclosure(
        _innermost(plan),
        Code((f"hpcgen_require_pyxis {quoting.quote(plan.program('srun'))}",), ("pyxis",)),
        before_srun=Code.join(*lines, _choose_variables(plan, "NVIDIA_VISIBLE_DEVICES|NVIDIA_DRIVER_CAPABILITIES")),
        srun_options=tuple(options),
    )


def _docker(plan: Plan) -> Enclosure:
    container = plan.job.container
    lister = ("bind_amd",) if plan.vendor == "amd" else ("bind_nvidia", "smi")
    gpus = Code((f"hpcgen_pass_gpus {container.runtime}_{plan.vendor}",), ("docker_gpus", *lister))
    preparation = Code.join(
        gpus if plan.request.gpus_per_node else None,
        Code(("hpcgen_confine_container" + " hpcgen_bind" * (plan.job.bind != "none"),), ("docker", "processes")),
        _choose_variables(plan, "hpcgen_stage|USER"),
    )
    words = ["hpcgen_run_container", _runtime(plan), "--ipc=host"]
    if container.runtime == "docker":
        # Rootless podman already acts as the user, and may not raise a limit.
        words += ['--user="$UID:$(id -g)"', "--ulimit=memlock=-1"]
        # The image has no home for that user.
        words += [] if "HOME" in plan.job.env else ["--env=HOME=/tmp"]
    elif plan.launcher.name == "openmpi":
        words += ["--env=OMPI_ALLOW_RUN_AS_ROOT=1", "--env=OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"]
    if megabytes := plan.request.memory_per_node:
        words.append(f"--memory={megabytes}m")
    words += [f"--volume={mount}" for mount in _mounts(plan)]
    words += ['--workdir="$PWD"', *_arguments(plan), "--entrypoint=env", quoting.quote_expanding(container.image or "")]
    return Enclosure("job", _require_runtime(plan), preparation, tuple(words))
