"""A site's own templates. They run in Jinja's sandbox, and a fault names their file and line."""

from __future__ import annotations

import functools
import re
import traceback
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import SandboxedEnvironment

from hpcgen.errors import HpcgenError, Origin, refusal
from hpcgen.files import TEMPLATES, read_bytes
from hpcgen.model import Plan
from hpcgen.shell import quoting
from hpcgen.templating.environment import OPTIONS, OUTLINE

BLOCKS = ("header", "site_setup", "environment", "setup", "job", "cleanup", "runtime")

_MAX_PARENTS = 100
_EXTENDS = f'{{% extends "{OUTLINE}" %}}'


def variables(plan: Plan) -> dict[str, str | int]:
    """What a site's template may read. Each text is one shell word, so a user's text stays text."""
    job, request = plan.job, plan.request
    texts = {
        "name": plan.name,
        "queue": plan.queue,
        "account": job.account,
        "scheduler": plan.scheduler.name,
        "launcher": plan.launcher.name,
    }
    return {key: quoting.quote(value) if value else "" for key, value in texts.items()} | {
        "nodes": request.nodes,
        "tasks_per_node": plan.ranks_per_node,
        "cpus_per_task": plan.cpus_per_rank,
        "gpus_per_node": request.gpus_per_node,
        "walltime_seconds": request.walltime or 0,
    }


def fill_site_template(plan: Plan, text: dict[str, str]) -> str:
    environment = _environment(plan.profile.templates)
    try:
        script = environment.get_template(environment.join_path(OUTLINE, "")).render(variables(plan), text=text)
    except jinja2.TemplateSyntaxError as error:
        raise refusal(
            f"this is not valid Jinja: {error.message}", origin=Origin(error.filename or "", error.lineno)
        ) from None
    except HpcgenError:
        raise
    except Exception as error:  # a template's expressions can raise anything
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in environment.files]
        origin = Origin(frames[-1].filename, frames[-1].lineno) if frames else None
        remedy = f"The variables are {', '.join(variables(plan))}." if isinstance(error, jinja2.UndefinedError) else ""
        missing = "there is no template named " if isinstance(error, jinja2.TemplateNotFound) else ""
        raise refusal(f"the site's template fails: {missing}{error}", remedy, origin) from None
    _check_header(plan, script)
    return script


def extends_block(plan: Plan, block: str) -> bool:
    """Whether any of the site's templates may add to the block."""
    environment, parent, child = _environment(plan.profile.templates), OUTLINE, ""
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


def _check_header(plan: Plan, script: str) -> None:
    """Slurm ignores every directive after the first command, and says nothing."""
    lines = script.partition("\nhpcgen_job() {")[0].splitlines()
    if stray := next((line for line in lines if line.strip() and not line.startswith("#")), None):
        message = f"the header may hold only directives and comments, each from the line's start, not `{stray}`"
        raise refusal(
            message, "Put commands in the block site_setup.", Origin(str(plan.profile.templates[0] / OUTLINE))
        )


@functools.lru_cache(maxsize=8)
def _environment(folders: tuple[Path, ...]) -> _Chain:
    return _Chain(folders)


class _Chain(SandboxedEnvironment):
    """A template that extends its own name gets that of the next profile up, and at last the built-in one."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        super().__init__(loader=_Loader(), **OPTIONS)
        self.filters["_end_line"] = lambda text: text if text.endswith("\n") or not text else f"{text}\n"
        self.folders = [*dict.fromkeys(folders), TEMPLATES]
        self.files: set[str] = set()
        """The site's own, among those read so far."""
        self.parents: dict[str, str] = {}
        """What each of those extends."""

    def join_path(self, template: str, parent: str) -> str:
        """Templates are known as LEVEL:NAME."""
        level, _, parent_name = parent.partition(":")
        start = int(level) + 1 if template == parent_name else 0
        pieces = jinja2.loaders.split_template_path(template)
        # Of the built-in templates, a site sees only the outline.
        for index in range(start, len(self.folders) - (template != OUTLINE)):
            if self.folders[index].joinpath(*pieces).is_file():
                if not parent and index == len(self.folders) - 1:
                    raise refusal(
                        f"the folder holds no {OUTLINE}",
                        f"Write one that starts with {_EXTENDS}.",
                        Origin(str(self.folders[0])),
                    )
                return f"{index}:{template}"
        raise jinja2.TemplateNotFound(template)

    def read(self, name: str) -> tuple[Path, nodes.Template]:
        level, _, template = name.partition(":")
        path = self.folders[int(level)] / template
        try:
            source = read_bytes(path).decode("utf-8-sig")
        except UnicodeDecodeError:
            raise refusal("this is not UTF-8 text", "Save the file as UTF-8.", Origin(str(path))) from None
        tree = self.parse(source, name, str(path))
        if (extends := tree.find(nodes.Extends)) and isinstance(extends.template, nodes.Const):
            self.parents[name] = extends.template.value
        if path.parent != TEMPLATES:
            self.files.add(str(path))
            if template == OUTLINE:
                self._check_blocks(tree, str(path))
        return path, tree

    def _check_blocks(self, tree: nodes.Template, file: str) -> None:
        """Jinja drops a block that the parent lacks, and any text outside a block, in silence."""
        if not (extends := tree.find(nodes.Extends)):
            raise refusal("the template must extend the built-in one", f"Start it with {_EXTENDS}.", Origin(file, 1))
        for node in tree.body:
            if isinstance(node, nodes.Output) and not all(map(_is_blank, node.nodes)):
                line = next(piece for piece in node.nodes if not _is_blank(piece)).lineno
                raise refusal("text outside a block is never written", "Move it into one.", Origin(file, line))
        nested = {inner.name for block in tree.find_all(nodes.Block) for inner in block.find_all(nodes.Block)}
        own_parent = getattr(extends.template, "value", None) != OUTLINE or len(self.folders) > 2
        for block in tree.find_all(nodes.Block):
            if block.name not in (*BLOCKS, *nested) and not (own_parent and self._is_defined_above(block.name, file)):
                remedy = f"The blocks are {', '.join(BLOCKS)}."
                raise refusal(f"there is no block named `{block.name}`", remedy, Origin(file, block.lineno))
            names = {name.name for name in block.find_all(nodes.Name)}
            if block.name in BLOCKS and block.name != "site_setup" and "super" not in names:
                message = f"the block `{block.name}` would drop what the job has there"
                raise refusal(message, "Write {{ super() }} before or after your lines.", Origin(file, block.lineno))

    def _is_defined_above(self, block: str, file: str) -> bool:
        others = (path for folder in self.folders[:-1] for path in folder.glob("*.j2") if str(path) != file)
        return any(re.search(rf"block\s+{block}\b".encode(), read_bytes(path)) for path in others)


class _Loader(jinja2.BaseLoader):
    def load(self, environment: Any, name: str, globals: MutableMapping[str, Any] | None = None) -> Any:
        path, tree = environment.read(name)
        written = path.stat().st_mtime_ns
        # Without this, `{% block setup %}foo{% endblock %}` would run into the script's next statement.
        for block in [block for block in tree.find_all(nodes.Block) if block.name in BLOCKS]:
            end_line = nodes.Filter(None, "_end_line", [], [], None, None, lineno=block.lineno)
            block.body = [nodes.FilterBlock(block.body, end_line, lineno=block.lineno)]
        code = environment.compile(tree.set_environment(environment), name, str(path))
        return jinja2.Template.from_code(
            environment, code, globals or {}, lambda: path.is_file() and path.stat().st_mtime_ns == written
        )


def _is_blank(node: nodes.Node) -> bool:
    return isinstance(node, nodes.TemplateData) and not node.data.strip()
