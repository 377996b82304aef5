"""The import contract orders the packages. This looks at single modules, and at imports inside functions too."""

import ast
import graphlib

from hpcgen.files import PACKAGE


def imports(path, modules):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in modules else node.module for name in names)


def test_no_modules_import_each_other():
    modules = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
        for path in PACKAGE.rglob("*.py")
    }
    graph = {name: set(imports(path, modules)) for name, path in modules.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # which raises, and names the cycle
    assert order.index("hpcgen.errors") < order.index("hpcgen.model") < order.index("hpcgen.cli.render")
