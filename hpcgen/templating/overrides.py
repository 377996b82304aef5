"""Filling in a site's own templates. A fault names their file and line."""

import collections
import itertools
import traceback
from collections.abc import Callable, Mapping

import jinja2

from hpcgen.errors import HpcgenError, Origin, coded, refusal
from hpcgen.model import Plan, SiteHeader, SiteLine
from hpcgen.shell import quoting
from hpcgen.templating.environment import OUTLINE
from hpcgen.templating.site_templates import site_templates

_MAX_PARENTS = 100
_HEADERS_END = "\0"
_TEXTS: Mapping[str, Callable[[Plan], str | None]] = {
    "name": lambda plan: plan.name,
    "queue": lambda plan: plan.queue,
    "queue_name": lambda plan: plan.queue_name,
    "qos": lambda plan: plan.qos,
    "account": lambda plan: plan.job.account,
    "scheduler": lambda plan: plan.scheduler.name,
    "launcher": lambda plan: plan.launcher.name,
}
_NUMBERS: Mapping[str, Callable[[Plan], int | None]] = {
    "nodes": lambda plan: plan.request.nodes,
    "tasks_per_node": lambda plan: plan.ranks_per_node,
    "cpus_per_task": lambda plan: plan.cpus_per_rank,
    "gpus_per_node": lambda plan: plan.request.gpus_per_node,
    "memory_mb": lambda plan: plan.request.memory_per_node,
    "walltime_seconds": lambda plan: plan.request.walltime,
}
VARIABLES = (*_TEXTS, *_NUMBERS)


def changes_to_header(plan: Plan) -> SiteHeader:
    # With stand-ins for the job's other texts, every directive below the header is the templates' own.
    text = collections.defaultdict(lambda: ":\n", shebang="", header="\n".join([*plan.header, ""]), about=_HEADERS_END)
    top, _, rest = _fill(plan, text).partition(_HEADERS_END)
    lines, own, origin_of = top.split("\n")[1:-2], set(plan.header), site_templates(plan.profile.templates).origin_of
    above = len(list(itertools.takewhile(lambda line: line not in own, lines))) if own.intersection(lines) else 0
    added = (SiteLine(line, origin_of(line), place < above) for place, line in enumerate(lines) if line not in own)
    astray = (line.strip() for line in rest.split("\n") if line.split()[:1] == [plan.scheduler.prefix])
    return SiteHeader(
        tuple(added), frozenset(own.difference(lines)), tuple(SiteLine(line, origin_of(line)) for line in astray)
    )


def fill_site_template(plan: Plan, text: dict[str, str]) -> str:
    """The plan's header holds the templates' lines already."""
    below = _fill(plan, text | {"about": _HEADERS_END}).partition(_HEADERS_END)[2]
    return f"{text['shebang']}\n{text['header']}\n{text['about']}{below}"


def _variables(plan: Plan) -> dict[str, str | int]:
    """Each text is one shell word, so a user's text stays text."""
    texts = {name: quoting.quote(value) if (value := get(plan)) else "" for name, get in _TEXTS.items()}
    return {**texts, **{name: get(plan) or 0 for name, get in _NUMBERS.items()}}


@coded("bad-template")
def _fill(plan: Plan, text: Mapping[str, str]) -> str:
    environment = site_templates(plan.profile.templates)
    try:
        return environment.get_template(environment.join_path(OUTLINE, "")).render(_variables(plan), text=text)
    except jinja2.TemplateSyntaxError as error:
        raise refusal(
            f"this is not valid Jinja: {error.message}", origin=Origin(error.filename or "", error.lineno)
        ) from None
    except HpcgenError:
        raise
    except Exception as error:  # a template's expressions can raise anything
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in environment.files]
        origin = Origin(frames[-1].filename, frames[-1].lineno) if frames else Origin(str(environment.folders[0]))
        remedy = f"The variables are {', '.join(VARIABLES)}." if isinstance(error, jinja2.UndefinedError) else ""
        missing = "there is no template named " if isinstance(error, jinja2.TemplateNotFound) else ""
        raise refusal(f"the site's template fails: {missing}{error}", remedy, origin) from None


def extends_block(plan: Plan, block: str) -> bool:
    """Whether any of the site's templates may add to the block."""
    environment, parent, child = site_templates(plan.profile.templates), OUTLINE, ""
    try:
        for _ in range(_MAX_PARENTS):
            child = environment.join_path(parent, child)
            if child.startswith(f"{len(environment.folders) - 1}:"):
                return False
            if block in environment.get_template(child).blocks:
                return True
            parent = environment.parents[child]
    except (jinja2.TemplateError, KeyError):  # a fault, which filling reports, or a parent that is worked out
        pass
    return True
