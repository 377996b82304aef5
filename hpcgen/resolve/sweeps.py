"""The array that a job's `array`, `sweep` and `pack` come to, and checks of what its header must keep."""

import re

from hpcgen.errors import Report
from hpcgen.model import Plan
from hpcgen.resolve.limits import Breach
from hpcgen.resolve.queues import report_breach
from hpcgen.spec.arrays import Array, Axis
from hpcgen.spec.job import After
from hpcgen.units import divide_up

_SIZES = ("nodes", "gpus", "gpus_per_node", "tasks", "tasks_per_node", "cpus_per_task", "walltime", "memory")


def resolve_array(plan: Plan, report: Report, force: bool) -> Array | None:
    job, array = plan.job, plan.job.array
    if job.pack > 1 and not job.sweep:
        report.error("conflict", "pack", "there is no sweep to pack", "Add `sweep`, or remove `pack`.")
    if job.pack > 1 and job.checkpoint:
        report.error(
            "conflict", "pack", "a requeued element would run its finished combinations again", "Remove one of the two."
        )
    if job.sweep:
        for axis in job.sweep.axes:
            _check_axis(plan, axis, report)
        elements = divide_up(job.sweep.size, job.pack)
        if array and array.spans and array.last >= elements:
            message = f"the sweep has the elements 0 to {elements - 1}, and beside it `array` picks some of them"
            report.error("conflict", "array", message, 'To only limit how many run at once, write `array: "%4"`.')
        if not array or not array.spans:
            array = Array((range(elements),), array.at_once if array else None)
    elif array and not array.spans:
        report.error("bad-value", "array", "there are no indices", f"Write it like `0-99%{array.at_once}`.")
        return None
    elif array and array.size == 1 and array.first > 1:
        count = array.first
        remedy = f"For {count}, write `0-{count - 1}`."
        report.note("sweep-slip", "array", f"this is one element, with the index {count}", remedy, kind="one element")
    if array and plan.scheduler.allocates and not job.farm:
        _check_size(plan, array, report, force)
    return array


def _check_axis(plan: Plan, axis: Axis, report: Report) -> None:
    key = f"sweep.{axis.name}"
    if axis.name in plan.job.env:
        report.error("conflict", f"env.{axis.name}", "the sweep sets this variable too", "Keep one of the two.")
    if axis.name == plan.gpu_variable and plan.request.gpus_per_node:
        report.error(
            "fixed-gpus", key, "fixed GPU numbers may be another job's GPUs", "Remove it: each element gets its own."
        )
    if axis.name in _SIZES:
        remedy = f"For jobs of different sizes, use `render --vary {axis.name}=...`."
        report.note(
            "sweep-slip", key, "this sets a variable, not the job's key; every element asks for the same", remedy
        )
    if len(axis.values) == 1 and re.fullmatch(r"\d+(?:-|\.\.)\d+", axis.values[0]):
        report.note("sweep-slip", key, "this is one value, not a range", "List the values, or use `array`.")
    if len(axis.values) == 1 and "," in axis.values[0]:
        report.note("sweep-slip", key, "this is one value, commas and all", f"For several, write `[{axis.values[0]}]`.")


def _check_size(plan: Plan, array: Array, report: Report, force: bool) -> None:
    shift = max(0, plan.scheduler.first_index - (0 if plan.job.sweep else array.first))
    highest = plan.site.max_array_index - shift
    if (array.size - 1 if plan.scheduler.limits_array_size else array.last) <= highest:
        if shift:
            message = f"{plan.scheduler.title} counts from 1, so its job lists and log names show HPCGEN_INDEX + 1"
            report.note("index-shift", "sweep" if plan.job.sweep else "array", message)
        return
    limit = f"the site's highest array index is {plan.site.max_array_index}"
    if plan.scheduler.limits_array_size:
        limit = f"the site takes {highest + 1:,}"
    if sweep := plan.job.sweep:
        pack = divide_up(sweep.size, max(1, highest + 1))
        remedy = f"`pack: {pack}` runs {pack} combinations in turn in each element; allow for that in `walltime`."
        report_breach(report, Breach("sweep", f"this makes {array.last + 1:,} elements, but {limit}", remedy), force)
    elif plan.scheduler.limits_array_size:
        remedy = "Split the array, or use `sweep` with `pack`."
        report_breach(report, Breach("array", f"this makes {array.size:,} elements, but {limit}", remedy), force)
    else:
        remedy = f"Keep the indices to {highest}, or use `sweep` with `pack`."
        report_breach(report, Breach("array", f"{array.last} is too high: {limit}", remedy), force)


def check_header_keeps(plan: Plan, report: Report) -> None:
    """Finds a raw directive or an `omit` that undoes `array`, `sweep`, `after` or `checkpoint`."""
    job, rules = plan.job, plan.settings
    if not (job.directives or job.omit or rules.directives or rules.omit):
        return
    without = {
        "sweep" if job.sweep else "array": plan._replace(array=None),
        "after": plan._replace(job=job.model_copy(update={"after": After.model_construct()})),
        "checkpoint": plan._replace(job=job.model_copy(update={"checkpoint": None})),
    }
    generated = plan.scheduler.directives(plan, Report())
    for key, plainer in without.items():
        others = plan.scheduler.directives(plainer, Report())
        for position, needed in enumerate(found for found in generated if found not in others):
            if not plan.scheduler.keeps(plan.directives, needed):
                # The first directive does the work; a site may well forbid one of the rest.
                say = report.note if position else report.error
                message = f"this needs `{needed}`, which a raw directive or `omit` takes away"
                say("conflict", key, message, "Keep one of the two.")
