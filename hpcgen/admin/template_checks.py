"""The faults in a site's templates that filling them in would find only for some jobs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2
from jinja2 import nodes

from hpcgen.errors import Diagnostic, HpcgenError, Origin, did_you_mean
from hpcgen.files import TEMPLATES
from hpcgen.templating.environment import OUTLINE
from hpcgen.templating.overrides import VARIABLES
from hpcgen.templating.site_templates import SiteTemplates

_OF_JINJA = ("super", "self", "loop", "caller", "varargs", "kwargs")
_GUARDS = ("defined", "undefined", "default", "d")


def check_templates(folders: Sequence[Path]) -> list[Diagnostic]:
    environment = SiteTemplates(tuple(folders))
    trees: dict[Path, nodes.Template] = {}
    found = list(_read_all(environment, trees))
    # An included file sees the names of the one that includes it, and a block those of its parents.
    known = {*VARIABLES, *_OF_JINJA, *environment.globals, *(name for tree in trees.values() for name in _set_in(tree))}
    for path, tree in trees.items():
        found += _unknown_names(environment, tree, str(path), known)
    return [fault._replace(code="bad-template") for fault in found]


def template_lines(folders: Sequence[Path]) -> dict[str, list[str]]:
    """Of each file that any branch may reach."""
    environment = SiteTemplates(tuple(folders))
    list(_read_all(environment, {}))
    return environment.files


def _read_all(environment: SiteTemplates, trees: dict[Path, nodes.Template]) -> Iterator[Diagnostic]:
    """Follows every `extends`, `include` and `import`, in whichever branch it stands."""
    waiting, seen = [(OUTLINE, "", Origin(str(environment.folders[0])), False)], set()
    while waiting:
        wanted, parent, origin, is_optional = waiting.pop()
        try:
            if (name := environment.join_path(wanted, parent)) in seen:
                continue
            seen.add(name)
            path, tree = environment.read(name)
        except jinja2.TemplateNotFound:
            yield from () if is_optional else [Diagnostic(f"there is no template named {wanted}", "", origin)]
        except jinja2.TemplateSyntaxError as error:
            yield Diagnostic(
                f"this is not valid Jinja: {error.message}", "", Origin(error.filename or "", error.lineno)
            )
        except HpcgenError as error:
            yield from error.diagnostics
        else:
            if path.parent != TEMPLATES:
                trees[path] = tree
                waiting += [(each, name, Origin(str(path), line), may) for each, line, may in _referred_to(tree, path)]


def _referred_to(tree: nodes.Template, path: Path) -> Iterator[tuple[str, int, bool]]:
    """Each template's name, the line, and whether it may be missing."""
    for node in tree.find_all((nodes.Extends, nodes.Include, nodes.Import, nodes.FromImport)):
        target = node.template  # type: ignore[attr-defined]
        if isinstance(target, nodes.Const) and isinstance(target.value, str):
            yield target.value, node.lineno, getattr(node, "ignore_missing", False)
        else:  # worked out from the job, so it may be any of them
            yield from ((file.relative_to(path.parent).as_posix(), 0, True) for file in path.parent.rglob("*.j2"))


def _set_in(tree: nodes.Template) -> Iterator[str]:
    yield from (name.name for name in tree.find_all(nodes.Name) if name.ctx != "load")
    yield from (macro.name for macro in tree.find_all(nodes.Macro))
    yield from (node.target for node in tree.find_all(nodes.Import))
    for node in tree.find_all(nodes.FromImport):
        yield from (name if isinstance(name, str) else name[1] for name in node.names)


def _unknown_names(
    environment: SiteTemplates, tree: nodes.Template, file: str, known: set[str]
) -> Iterator[Diagnostic]:
    applied: list[nodes.Filter | nodes.Test] = [*tree.find_all(nodes.Filter), *tree.find_all(nodes.Test)]
    guarded = {node.node.name for node in applied if node.name in _GUARDS and isinstance(node.node, nodes.Name)}
    for name in tree.find_all(nodes.Name):
        if name.name not in known:
            remedy = did_you_mean(name.name, VARIABLES) or f"The variables are {', '.join(VARIABLES)}."
            message, origin = f"there is no variable named `{name.name}`", Origin(file, name.lineno)
            yield Diagnostic(message, remedy, origin, severity="note" if name.name in guarded else "error")
    for node in applied:
        what, names = (
            ("filter", [*environment.filters]) if isinstance(node, nodes.Filter) else ("test", [*environment.tests])
        )
        if node.name not in names:
            message = f"there is no {what} named `{node.name}`"
            yield Diagnostic(message, did_you_mean(node.name, names), Origin(file, node.lineno))
