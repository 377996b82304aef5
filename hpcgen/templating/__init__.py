"""From a plan to the text of its script. Python works out values; the templates hold all of the bash."""

from __future__ import annotations

from hpcgen.model import Plan
from hpcgen.resolve.shell_text import other_shell
from hpcgen.results import seal
from hpcgen.templating.environment import OUTLINE, built_in
from hpcgen.templating.parts import parts_for

# The places of script.j2 that the macros of the same names in job.j2 fill.
_JOB_LINES = ("opening", "site_setup", "environment", "workdir", "setup", "ready", "closing", "cleanup", "own_cleanup")


def write_script(plan: Plan) -> str:
    use = parts_for(plan)
    text = {name: getattr(use.job, name)() for name in _JOB_LINES}
    text["job"] = use.command.work(plan.job)
    text["entry"] = use.entry.entry(plan, plan.scheduler.script_values(plan))
    text["runtime"] = use.functions_called_by("".join(text.values()))
    text |= {"shebang": _shebang(plan), "header": "\n".join([*plan.header, ""]), "about": use.job.about()}
    if not plan.profile.templates:
        return seal(built_in(OUTLINE).render(text=text))
    from hpcgen.templating.overrides import fill_site_template

    return seal(fill_site_template(plan, text))


def _shebang(plan: Plan) -> str:
    words = [] if other_shell(plan.job) else (plan.job.shell or "").removeprefix("#!").split()
    if not words or not words[0].startswith("/"):
        words = ["/bin/bash", *(word for word in words if word.startswith("-"))]
    if plan.site.login_shell:
        # A #! line takes one argument, so the options are joined.
        program = "/bin/bash" if words[0].endswith("env") else words[0]
        letters = "".join(word[1:] for word in words if word[0] == "-" and word[:2] != "--")
        words = [program, f"-l{letters.replace('l', '')}"]
    return f"#!{' '.join(words)}"
