"""From a plan to the text of its script."""

from __future__ import annotations

import functools

from hpcgen.model import Code, Plan
from hpcgen.results import seal
from hpcgen.shell.quoting import INDENT
from hpcgen.templating import ending, job_lines, layout, runtime
from hpcgen.templating.entry import entry
from hpcgen.templating.reuse import Likeness
from hpcgen.templating.stages import stage_functions

_NEXT_LINE = f"\n{INDENT}"


def write_script(plan: Plan) -> str:
    sections = job_lines.sections(plan)
    start = entry(plan)
    if job_lines.runs_in_place(plan):
        stages = Code()
    else:
        # A container's stages name the job's variables.
        stages = _stages(plan) if plan.job.container.image else _shared_stages(Likeness(plan))
    stages = Code.join(_definitions(ending.functions(plan, launches=bool(stages.lines))), stages)
    parts = sum([code.parts for code in (*sections.values(), stages)], start.parts)
    text = {name: _indented(code) for name, code in sections.items()}
    text["runtime"] = "".join([*stages.lines, runtime.library(parts)])
    text["entry"] = "\n".join([*start.lines, ""])
    return seal(layout.fill(plan, text))


def _stages(plan: Plan) -> Code:
    return _definitions(stage_functions(plan))


def _definitions(functions: dict[str, Code]) -> Code:
    definitions = (f"{name}() {{\n{_indented(body)}}}\n\n" for name, body in functions.items())
    return Code(tuple(definitions), Code.join(*functions.values()).parts)


@functools.lru_cache(maxsize=16)
def _shared_stages(likeness: Likeness) -> Code:
    return _stages(likeness.bare_plan())


def _indented(code: Code) -> str:
    return f"{INDENT}{_NEXT_LINE.join(code.lines)}\n" if code.lines else ""
