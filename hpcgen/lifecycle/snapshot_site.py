"""The sitecustomize of a job that runs in a snapshot: what Python would import from the checkout comes from the copy.

It runs in the job's own Python, which may be old and has no hpcgen.
"""

import importlib.util
import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_COPY, _CHECKOUT = (os.path.realpath(os.path.join(_HERE, os.pardir, name)) + os.sep for name in ("code", "checkout"))


def _in_copy(path: str) -> str:
    """What git ignores, such as an environment, is only linked into the copy, and keeps its path."""
    real = os.path.realpath(path) + os.sep
    if not real.startswith(_CHECKOUT) or real.startswith(_COPY):
        return path
    twin = os.path.normpath(_COPY + real[len(_CHECKOUT) :])
    return twin if os.path.exists(twin) and (os.path.realpath(twin) + os.sep).startswith(_COPY) else path


class _Redirect:
    """Some editable installs add no path, but a finder of their own."""

    def find_spec(self, name: str, path: "list[str] | None" = None, target: None = None) -> object:
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))  # type: ignore[comparison-overlap]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if not spec or not spec.origin or not spec.has_location or _in_copy(spec.origin) == spec.origin:
            return spec
        return importlib.util.spec_from_file_location(name, _in_copy(spec.origin))


if __name__ == "sitecustomize":
    sys.path[:] = [_in_copy(entry) for entry in sys.path if os.path.abspath(entry) != _HERE]
    sys.meta_path.insert(0, _Redirect())  # type: ignore[arg-type]
    # Python loads only the first sitecustomize, so load the one that this hides.
    _this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = _this
