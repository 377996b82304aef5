"""Keys that contradict each other, or that would have no effect."""

import re
from collections.abc import Container

from hpcgen import containers
from hpcgen.errors import Report, counted, either
from hpcgen.model import Plan
from hpcgen.resolve.shell_text import other_shell
from hpcgen.resolve.torch_patch import check_torch_patch
from hpcgen.schedulers.gpu_names import is_mig_slice
from hpcgen.shell.scanner import scan
from hpcgen.spec.ids import JobId
from hpcgen.spec.job import Checkpoint
from hpcgen.spec.schedulers import BATCH_SYSTEMS, NO_SCHEDULER

# Linux takes 128 kB for one variable, and the command shares one with the wrapper.
MAX_COMMAND_BYTES = 64 << 10
MAX_HOOK_BYTES = 16 << 10

_WHICH_LAUNCHER = """\
`launcher: mpi` for an MPI program, or for independent copies with one GPU each.
`launcher: torchrun` for PyTorch; `torch`, `deepspeed` and `accelerate` also exist.
For one process with several threads, use `cpus_per_task` instead."""
_NOT_EXPANDED = ("account", "queue", "qos", "reservation", "constraint", "name", "mail.to", "modules")
_WATCHDOG_SWITCHES = {
    "TORCH_NCCL_ENABLE_MONITORING": ("0", "false", "no", "n", "off"),
    "TORCH_NCCL_ASYNC_ERROR_HANDLING": ("0",),
    "NCCL_ASYNC_ERROR_HANDLING": ("0",),
    "TORCH_NCCL_BLOCKING_WAIT": ("1", "true", "yes", "y", "on"),
    "NCCL_BLOCKING_WAIT": ("1", "true", "yes", "y", "on"),
}


def check_plan(plan: Plan, own_keys: Container[str], report: Report) -> None:
    """`own_keys` are those that the user wrote, as opposed to the site's defaults."""
    job = plan.job
    _check_program(plan, own_keys, report)
    _check_gpus(plan, own_keys, report)
    _check_timeouts(plan, report)
    check_torch_patch(plan, report)
    plan.launcher.check(plan, report)
    if job.container.image:
        containers.check(plan, report)
    elif "container" in own_keys and job.container.model_fields_set:
        report.error("missing-key", "container", "there is no image", "Add `container.image`.")
    if job.conda and job.venv:
        report.error(
            "conflict", "venv", "the job has both `conda` and `venv`", "Keep one; activate the other in `setup`."
        )
    if job.master_port and not plan.launcher.meets_at_port:
        message = f"the launcher `{plan.launcher.name}` has no rendezvous, so this only sets MASTER_PORT"
        report.note("ignored-key", "master_port", message)
    if job.bind == "scheduler" and not plan.launcher.binds and not plan.scheduler.binds(plan.launcher.name):
        message = f"{plan.scheduler.title} does not bind the ranks that `{plan.launcher.name}` starts"
        report.error("unsupported", "bind", message, "Use `bind: gpu`.")
    if job.checkpoint and job.walltime and job.checkpoint.before >= job.walltime:
        remedy = "Make it less than `walltime`."
        report.error("conflict", "checkpoint.before", "the warning would come before the job starts", remedy)
    if job.checkpoint and job.checkpoint.run:
        _check_checkpoint_run(plan, job.checkpoint, report)
    if job.monitor and not plan.is_monitored and "monitor" in own_keys:
        report.note("ignored-key", "monitor", "ignored, since the script can sample no GPU of this job")
    mail = job.mail.to if job.mail else None
    literal = (job.account, job.queue, job.qos, job.reservation, job.constraint, job.name, mail, " ".join(job.modules))
    for key, value in zip(_NOT_EXPANDED, literal, strict=True):
        if value and "$" in value and re.search(r"\$[A-Za-z_{]", value):
            report.note(
                "unexpanded", key, "this key expands no variable, so it stays as typed", f'Use `--set {key}="$NAME"`.'
            )
    is_loopback = job.env.get("MASTER_ADDR") in ("localhost", "127.0.0.1", "::1")
    if is_loopback and plan.launcher.meets_at_port and job.nodes > 1:
        remedy = "Remove it: the script names the first host."
        report.error("rendezvous", "env.MASTER_ADDR", "each node would wait for itself", remedy)


def _check_checkpoint_run(plan: Plan, checkpoint: Checkpoint, report: Report) -> None:
    job = plan.job
    if "signal" in checkpoint.model_fields_set:
        report.error("conflict", "checkpoint.run", "this takes the place of `signal`", "Keep one of the two.")
    others = f"{job.init} {job.setup} {job.cleanup} {job.script} {job.command}"
    if (made := re.match(r"touch +(\S+)$", checkpoint.run)) and not re.search(rf"rm .*{re.escape(made[1])}", others):
        message = f"unless the program removes {made[1]}, its next run finds that, stops at once and counts as finished"
        report.note("shell-slip", "checkpoint.run", message, f"Add `rm -f {made[1]}` to `setup`.")


def check_awaited(plan: Plan, report: Report, force: bool) -> None:
    """A dependency names no cluster, and on another one the same id is another job."""
    scheduler, jobs = plan.scheduler, plan.job.after.jobs
    cluster = jobs and scheduler.cluster(plan)
    for job in jobs:
        if scheduler.allocates:
            with report.at("bad-value", "after"):
                JobId.parse(str(job), scheduler)
        if job.cluster and job.cluster != cluster:
            how = scheduler.cluster_hint.format(job.cluster)
            remedy = f"Send this one there too{how}. In a federation, use --force."
            say = report.note if force else report.error
            say(
                "unsupported",
                "after",
                f"job {job.job} is on the cluster {job.cluster}, and this one may not be",
                remedy,
            )


def _check_program(plan: Plan, own_keys: Container[str], report: Report) -> None:
    job, request = plan.job, plan.request
    if job.command and job.script:
        remedy = "Keep one. In a script, use `launch PROGRAM`."
        report.error("conflict", "script", "the job has both `command` and `script`", remedy)
    elif not job.command and not job.script.strip() and "script" in job.model_fields_set:
        report.error("bad-value", "script", "the script is empty")
    elif isinstance(job.command, str) and scan(job.command).is_empty:
        report.error("bad-value", "command", "the command is only a comment")
    is_wide = not job.farm and (plan.ranks_per_node > 1 or request.nodes > 1)
    if plan.launches and plan.launcher.name == "none" and is_wide:
        size = counted(request.nodes, "node") if request.nodes > 1 else counted(plan.ranks_per_node, "task")
        key = "nodes" if request.nodes > 1 else "tasks" if job.tasks else "tasks_per_node"
        report.error("missing-key", key, f"with {size}, the job needs a `launcher`", _WHICH_LAUNCHER)
    if not plan.launches:
        needs = {"checkpoint": job.checkpoint, "gpu.mps": plan.uses_mps and not plan.scheduler.starts_mps}
        needs["rank_setup"] = "rank_setup" in own_keys and "rank_setup" in job.hooks
        needs["rank_logs"] = "rank_logs" in own_keys and job.rank_logs
        for key in filter(needs.get, needs):
            remedy = "Write `launch PROGRAM`."
            report.error("no-launch", key, "this serves what `launch` starts, but the script never calls it", remedy)
        if plan.launcher.name != "none" or job.bind == "gpu":
            key = "bind" if plan.launcher.name == "none" else "launcher"
            report.note(
                "no-launch", key, "the script never calls `launch`, so it starts no ranks", "Write `launch PROGRAM`."
            )
    if job.script and plan.launches and other_shell(job):
        report.error("bad-shell", "shell", "`launch` exists only in bash", "Remove `shell`.")
    if not other_shell(job) and len((job.shell or "").removeprefix("#!").split()) > 2:
        report.error(
            "bad-shell", "shell", "a #! line takes one argument at most", "Join the options, like `/bin/bash -lx`."
        )
    words = [job.command] if isinstance(job.command, str) else job.command or ()
    hooks = sum(len(text.encode(errors="replace")) for text in job.hooks.values())
    if hooks > MAX_HOOK_BYTES:
        message = f"the hooks are past the limit of {MAX_HOOK_BYTES >> 10} kB"
        report.error("bad-shell", next(iter(job.hooks)), message, "Put the text in a file, and `source` it.")
    if sum(len(word.encode(errors="replace")) + 12 for word in (*words, *plan.arguments)) > MAX_COMMAND_BYTES:
        message = f"the command and its arguments are past the limit of {MAX_COMMAND_BYTES >> 10} kB"
        report.error("bad-shell", "command", message, "Put the text in a file.")


def _check_gpus(plan: Plan, own_keys: Container[str], report: Report) -> None:
    job, gpu, gpus, ranks = plan.job, plan.job.gpu, plan.request.gpus_per_node, plan.ranks_per_node
    for key in ("include", "exclude"):
        if getattr(gpu, key) and plan.scheduler.allocates:
            remedy = f"Move it under `{NO_SCHEDULER.name}:`."
            report.note("ignored-key", f"gpu.{key}", "ignored, since the scheduler chooses the GPUs", remedy)
    if not gpus:
        chosen = [key for key in gpu.model_fields_set if f"gpu.{key}" in own_keys]
        if chosen and job.gpus is None and job.gpus_per_node is None and "gpus" not in plan.raw_roles:
            report.error("conflict", "gpu", "the job has GPU options, but asks for no GPU", "Add `gpus_per_node`.")
        elif set(chosen) - {"include", "exclude"}:
            report.note("ignored-key", "gpu", "ignored, since `gpus_per_node` asks for no GPU")
        return
    if job.env.get(plan.gpu_variable) is not None:
        remedy = "Remove it: the script shows each rank its own. For local runs there is `gpu.include`."
        report.error("fixed-gpus", f"env.{plan.gpu_variable}", "fixed GPU numbers may be another job's GPUs", remedy)
    if job.env.get("CUDA_MPS_PIPE_DIRECTORY") and plan.request.nodes > 1:
        report.error(
            "conflict", "env.CUDA_MPS_PIPE_DIRECTORY", "this belongs to one host", "Use `gpu.mps: true` instead."
        )
    if plan.uses_mps and plan.vendor != "nvidia":
        maker = "AMD" if plan.vendor == "amd" else "Intel"
        report.error("unsupported", "gpu.mps", f"MPS is NVIDIA's, and these nodes have {maker} GPUs", "Remove it.")
    if plan.launcher.name == "none" and not plan.launches:
        return
    if plan.farm:
        gpus, ranks = plan.farm.member.units, plan.farm.member.ranks_per_node
    if ranks > gpus and gpu.mode == "exclusive_process" and not plan.uses_mps:
        message = f"{ranks} ranks would share {counted(gpus, 'GPU')}, and exclusive_process admits one process on each"
        report.error(
            "exclusive-gpu", "gpu.mode", message, "Add `gpu.mps: true`, use `shared`, or run one rank per GPU."
        )
    if 1 < ranks < gpus and gpus % ranks:
        key = "tasks" if job.tasks else "tasks_per_node"
        report.note(
            "idle-gpus", key, f"{ranks} ranks leave {gpus % ranks} of each node's {gpus} GPUs idle", kind="idle GPUs"
        )
    if gpus > ranks and (gpu.mig or is_mig_slice(gpu.model or "")):
        message = f"a process can use only one MIG device, and {counted(ranks, 'rank')} would get {gpus}"
        report.note("idle-gpus", "gpus_per_node", message, "Run a rank for each, or ask for a larger slice.")
    if gpu.mps == "per_gpu" and gpus > 1 and (plan.visible == "all" or gpus >= 2 * ranks):
        remedy = "Use `gpu.mps: true`, or one GPU per rank with `gpu.visible: own`."
        report.error("conflict", "gpu.mps", "with a daemon for each GPU, a rank can reach only one GPU", remedy)
    if gpu.mps == "per_socket" and not plan.scheduler.starts_mps:
        others = either(each.title for each in BATCH_SYSTEMS if each.starts_mps)
        report.note(
            "approximated", "gpu.mps", f"only {others} starts a daemon for each socket; here there is one for each node"
        )
    if plan.launcher.meets_at_port and plan.visible == "own" and ranks > 1:
        message = "each worker sees its GPU as device 0, so `set_device(LOCAL_RANK)` fails"
        report.note("hidden-gpus", "gpu.visible", message, "Open device $HPCGEN_GPU, or use `gpu.visible: all`.")


def _check_timeouts(plan: Plan, report: Report) -> None:
    timeouts, env = plan.job.timeouts, plan.job.env
    if timeouts.patch_torch and not timeouts.process_group:
        report.error(
            "missing-key", "timeouts.patch_torch", "there is no timeout to apply", "Add `timeouts.process_group`."
        )
    if timeouts.process_group and not timeouts.patch_torch:
        message = "DeepSpeed and InstructLab read this, but stock PyTorch reads no variable for it"
        remedy = "Add `timeouts.patch_torch: true`, or pass $HPCGEN_PROCESS_GROUP_TIMEOUT_SEC as `timeout=`."
        report.note("nccl-timeout", "timeouts.process_group", message, remedy)
    if timeouts.heartbeat:
        for name, off in _WATCHDOG_SWITCHES.items():
            if (env.get(name) or "").lower() in off:
                message = f"{name}={env[name]} turns off the watchdog or the monitor that this times"
                report.note("nccl-timeout", "timeouts.heartbeat", message)
    if "NCCL_TIMEOUT" in env:
        report.note(
            "nccl-timeout", "env.NCCL_TIMEOUT", "neither NCCL nor PyTorch reads this", "See `timeouts.process_group`."
        )
