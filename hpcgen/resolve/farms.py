"""A farm's slots, and what a job cannot have beside a farm, a shared node or a hook."""

import re

from hpcgen import containers
from hpcgen.errors import Report, counted
from hpcgen.model import Farm, Member, Plan
from hpcgen.resolve.limits import Breach
from hpcgen.resolve.queues import report_breach
from hpcgen.resolve.shell_text import takes_shares
from hpcgen.shell.scanner import scan
from hpcgen.spec.arrays import MAX_INDEX, Array

# The workers, the MPS daemons, and the node hooks' start and end.
_OWN_LAUNCHES = 4


def resolve_farm(plan: Plan, member: Member, members: Array | None, report: Report, force: bool) -> Farm | None:
    job = plan.job
    if not (members and job.farm):
        report.error("missing-key", "farm", "the farm has no members", "Add `sweep` or `array`.")
        return None
    if job.pack > 1:
        report.error("conflict", "pack", "a farm runs its members in turn by itself", "Remove `pack`.")
    if members.size > MAX_INDEX:
        message = f"{members.size:,} members are past a farm's limit of {MAX_INDEX:,}"
        report.error("bad-value", "sweep", message, "Pick some with `array`.")
    per_node = (plan.request.gpus_per_node or plan.request.cpus_per_node) // member.units
    room = per_node * (job.nodes // member.nodes)
    farm = Farm(members, member, per_node, min(room, members.size, members.at_once or room), job.farm.retries)
    if farm.slots < room and plan.scheduler.allocates:
        message = f"the job has room for {room} members at once, but runs only {farm.slots}"
        report.note("idle-gpus", "farm", message, "Ask for less.", kind="idle slots")
    if job.master_port and per_node > 1 and plan.launcher.meets_at_port:
        remedy = "Remove it: each member finds its own."
        report.error("conflict", "master_port", "the members on one node cannot share a port", remedy)
    _check_launches(plan._replace(farm=farm), members.size, report, force)
    return farm


def _check_launches(plan: Plan, members: int, report: Report, force: bool) -> None:
    """The farm itself calls the scheduler once. Only a member's launch may call it again."""
    most, launcher = plan.scheduler.most_launches(plan.site), plan.launcher.name
    calls = launcher in plan.scheduler.launchers or plan.launch_nodes > 1 or containers.needs_launcher(plan)
    if most and calls and plan.launches and members + _OWN_LAUNCHES > most:
        message = f"each of the {members:,} members starts a step, and {plan.scheduler.title} allows a job {most:,}"
        remedy = "Split the farm with `array`. On one node, the launchers `none`, `openmpi` and `torch` start none."
        report_breach(report, Breach("farm", message, remedy), force)


def check_sharing(plan: Plan, report: Report) -> None:
    job = plan.job
    sharer = "farm" if job.farm else "script" if job.script and plan.launches and takes_shares(job) else None
    if sharer and plan.launcher.places_launches:
        message = f"{plan.launcher.name} chooses the GPUs and cores of a launch by itself"
        report.error("unsupported", sharer, message, "In a `script`, give each launch its size with `--tasks`.")
    if sharer and job.bind == "scheduler":
        message = "the scheduler would bind the ranks without knowing which cores are free"
        report.error("conflict", "bind", message, "Remove it.")
    node_hooks = [key for key in job.hooks if key != "rank_setup"]
    for key in ["farm"] * bool(job.farm) + node_hooks:
        if not plan.scheduler.starts_on_node(plan.site):
            report.error("unsupported", key, "at this site only jsrun reaches the nodes, and it would hold their cores")
        elif taken := sorted(plan.raw_roles & ({"nodes", "tasks", "cpus", "gpus", "array"} if job.farm else {"nodes"})):
            message = f"a raw directive sets the job's {taken[0]}, which the script must know"
            report.error("conflict", key, message, "Use the job's keys.")
    for key in node_hooks if job.farm else ():
        own = "|".join([*job.swept, "HPCGEN_INDEX"])
        if found := re.search(rf"\$\{{?({own})\b", scan(job.hooks[key]).code):
            message = f"this runs once for all members, so ${found[1]} is not a member's own"
            report.error("early-rank", key, message, "Use `setup` or `cleanup`, which run in each.")
    if plan.farm and plan.launches and plan.launcher.name == "none" and plan.launch_nodes > 1:
        message = f"a member of {counted(plan.launch_nodes, 'node')} needs a `launcher`"
        report.error("missing-key", "farm", message, "Add `launcher: mpi`, or `torchrun` for PyTorch.")
