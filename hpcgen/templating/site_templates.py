"""Loading a site's own templates. They run in Jinja's sandbox."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import SandboxedEnvironment

from hpcgen.errors import Origin, refusal
from hpcgen.files import TEMPLATES, read_bytes
from hpcgen.templating.environment import OPTIONS, OUTLINE

BLOCKS = ("header", "site_setup", "environment", "setup", "job", "cleanup", "runtime")

_EXTENDS = f'{{% extends "{OUTLINE}" %}}'


@functools.lru_cache(maxsize=8)
def site_templates(folders: tuple[Path, ...]) -> SiteTemplates:
    return SiteTemplates(folders)


class SiteTemplates(SandboxedEnvironment):
    """A template that extends its own name gets that of the next profile up, and at last the built-in one."""

    def __init__(self, folders: tuple[Path, ...]) -> None:
        super().__init__(loader=_Loader(), **OPTIONS)
        self.filters["_end_line"] = lambda text: text if text.endswith("\n") or not text else f"{text}\n"
        self.folders = [*dict.fromkeys(folders), TEMPLATES]
        self.files: dict[str, list[str]] = {}
        """The lines of the site's own, among those read so far."""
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

    def origin_of(self, text: str, within: Path | str = "") -> Origin:
        """The line that most likely wrote the text: the one that has the most of its start."""
        text = text.strip()
        word = "".join(text.split()[:1])
        matches = (
            (len(os.path.commonprefix([text, line[line.index(word) :]])), Origin(file, number))  # noqa: RUF071
            for file, lines in self.files.items()
            for number, line in enumerate(lines, 1)
            if word and word in line and file.startswith(str(within))
        )
        return max(matches, key=lambda match: match[0], default=(0, Origin(str(self.folders[0] / OUTLINE))))[1]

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
            self.files[str(path)] = source.splitlines()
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
