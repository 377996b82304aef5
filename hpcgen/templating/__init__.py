"""From a plan to the text of its script. Python works out values; the templates hold all of the bash."""

from hpcgen.model import Plan, SiteHeader
from hpcgen.resolve.shell_text import other_shell
from hpcgen.results import seal
from hpcgen.templating.environment import OUTLINE, built_in
from hpcgen.templating.parts import parts_for


def write_script(plan: Plan) -> str:
    use = parts_for(plan)
    text = use.frame(plan.scheduler.script_values(plan)) | {
        "shebang": _shebang(plan),
        "header": "\n".join([*plan.header, ""]),
        "job": use.command.work(plan.job),
        "identity": use.entry.identity(plan.name, plan.arguments, plan.request.walltime),
    }
    if plan.job.env:
        text["environment"] += use.job.variables(plan.job.env)
    text["runtime"] = use.functions(text["job"])
    if not plan.profile.templates:
        return seal(built_in(OUTLINE).render(text=text))
    from hpcgen.templating.overrides import fill_site_template

    return seal(fill_site_template(plan, text))


def site_header(plan: Plan) -> SiteHeader:
    """What the site's templates make of the plan's header."""
    from hpcgen.templating.overrides import changes_to_header

    return changes_to_header(plan)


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
