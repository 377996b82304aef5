"""Fills templates/script.j2, or the site's template that extends it."""

from __future__ import annotations

import functools

import jinja2

from hpcgen.files import TEMPLATES
from hpcgen.model import Plan
from hpcgen.resolve.shell_text import other_shell
from hpcgen.shell import quoting
from hpcgen.templating.syntax import OPTIONS, SCRIPT
from hpcgen.version import VERSION


def fill(plan: Plan, text: dict[str, str]) -> str:
    """`text` holds the finished sections."""
    text["shebang"] = _shebang(plan)
    text["header"] = "\n".join([*plan.header, ""])
    text["about"] = f"Written by hpcgen {VERSION} for the profile {quoting.comment(plan.profile.name)}."
    text["about"] += f" Start it with: {plan.scheduler.submit_hint}"
    if not plan.profile.templates:
        return _built_in().render(text=text)
    from hpcgen.templating.overrides import fill_site_template

    return fill_site_template(plan, text)


@functools.cache
def _built_in() -> jinja2.Template:
    environment = jinja2.Environment(**OPTIONS)
    environment.globals.clear()  # unused, and copied for every script
    return environment.from_string((TEMPLATES / SCRIPT).read_text(encoding="utf-8"))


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
