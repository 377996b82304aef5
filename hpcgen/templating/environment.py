"""The Jinja environment of the built-in templates."""

import contextlib
import functools
import os
import pickle
from typing import Any

import jinja2
import platformdirs
from jinja2.bccache import Bucket

from hpcgen.files import TEMPLATES
from hpcgen.templating.filters import FILTERS, TESTS
from hpcgen.version import VERSION

OUTLINE = "script.j2"
OPTIONS: dict[str, Any] = {
    "undefined": jinja2.StrictUndefined,
    "trim_blocks": True,
    "lstrip_blocks": True,
    "keep_trailing_newline": True,
}


class _Compiled(jinja2.FileSystemBytecodeCache):
    """Compiling takes longer than all the rest of a render. Where nothing can be kept, it is done each time."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        with contextlib.suppress(OSError):
            os.makedirs(self.directory, mode=0o700, exist_ok=True)
            super().dump_bytecode(bucket)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        bytecode_cache=_Compiled(platformdirs.user_cache_dir("hpcgen"), f"{VERSION}-{jinja2.__version__}-%s.cache"),
        # In bash, `${#a[@]}` would open a comment.
        comment_start_string="{##",
        comment_end_string="##}",
        **OPTIONS,
    )
    environment.filters |= FILTERS
    environment.tests |= TESTS
    environment.globals = {"version": VERSION}
    return environment


@functools.cache
def built_in(name: str) -> jinja2.Template:
    return _environment().get_template(name)
