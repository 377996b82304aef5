"""The last lines of the script, which run first: they learn the allocation and call the job."""

from __future__ import annotations

from hpcgen.model import Code, Plan
from hpcgen.shell import quoting
from hpcgen.templating import cpus, mps, runtime
from hpcgen.templating.job_lines import runs_in_place
from hpcgen.templating.stages import chooses_hosts
from hpcgen.units import format_ids


def entry(plan: Plan) -> Code:
    arguments = quoting.statement(["(($#)) || set --", *map(quoting.quote, plan.arguments)]) if plan.arguments else None
    # A job that is submitted from another job would inherit these.
    stale = "HPCGEN_{INDEX,RESTART,STATUS,ENDING,GPU,{,LOCAL_}{RANK,SIZE}}"
    return Code.join(
        Code(("read -r HOSTNAME </proc/sys/kernel/hostname # not the submitter's",), ("log",)),
        f"unset {stale}{' MASTER_{ADDR,PORT}' * plan.launcher.meets_at_port} # a job may inherit another's",
        _settings(plan),
        plan.scheduler.prologue(plan),
        _exports(plan),
        cpus.in_job(plan),
        Code(("hpcgen_open_scratch", "hpcgen_ledger=$hpcgen_scratch"), ("scratch",)) if chooses_hosts(plan) else None,
        arguments,
        'hpcgen_arguments=("$@")' if plan.job.container.setup else None,
        _call(plan),
    )


def _settings(plan: Plan) -> Code:
    job, request, node = plan.job, plan.request, plan.node
    lines = []
    if not runs_in_place(plan) or cpus.fits_to_cpus(plan):
        lines.append(
            f"hpcgen_nodes={request.nodes} hpcgen_per_node={plan.ranks_per_node} hpcgen_rank_cpus={plan.cpus_per_rank}"
        )
    if request.gpus_per_node:
        lines.append(
            f"hpcgen_gpu_variable={plan.gpu_variable} hpcgen_gpu_count={request.gpus_per_node}"
            f" hpcgen_whole_node={int(plan.whole_node)}"
        )
    if node and not runs_in_place(plan):
        if node.gpu_cpus and request.gpus_per_node:
            lines.append(f"hpcgen_site_gpu_cpus=({' '.join(map(format_ids, node.gpu_cpus))})")
        if node.reserved_cpus:
            lines.append(f"hpcgen_site_reserved_cpus={format_ids(node.reserved_cpus)}")
    if job.checkpoint:
        lines.append(f"hpcgen_signal={job.checkpoint.signal}")
    if job.container.image:
        lines.append("hpcgen_in_image=1")
    if job.timeouts.patch_torch and plan.launches:
        lines.append(f"hpcgen_sitecustomize={quoting.quote_lines(runtime.source('sitecustomize.py').rstrip())}")
    return Code.join(*lines, mps.settings(plan))


def _exports(plan: Plan) -> Code:
    request = plan.request
    nodes = "${#hpcgen_hosts[@]}" if plan.raw_roles & {"nodes", "tasks"} else request.nodes
    nproc = (request.gpus_per_node or 1) if plan.launcher.name == "none" else plan.ranks_per_node
    # An option on bsub's or sbatch's command line overrides the header, but not the launch.
    warning = f'hpcgen_log "warning: the job has the hosts $HPCGEN_HOSTS, but launches on {request.nodes}"'
    return Code.join(
        f'export HPCGEN_JOB_NAME={quoting.quote(plan.name)} HPCGEN_NODES={nodes} HPCGEN_HOSTS="${{hpcgen_hosts[*]}}"',
        f"export HPCGEN_CPUS_PER_TASK={plan.cpus_per_rank} HPCGEN_NPROC={nproc} PET_NPROC_PER_NODE={nproc}",
        f"((${{#hpcgen_hosts[@]}} == {nodes})) || {warning}"
        if plan.launches and plan.launcher.name != "none"
        else None,
    )


def _call(plan: Plan) -> Code:
    job = plan.job
    if job.sweep and job.pack > 1:
        return Code((f'hpcgen_run_pack {job.pack} {job.sweep.size} "$@"',), ("pack",))
    combination = "hpcgen_combination=$HPCGEN_INDEX" if job.sweep else None
    return Code.join(combination, 'hpcgen_run "$@"')
