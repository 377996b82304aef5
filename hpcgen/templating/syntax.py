"""What the built-in template and a site's have in common."""

from typing import Any

import jinja2

SCRIPT = "script.j2"
OPTIONS: dict[str, Any] = {
    "undefined": jinja2.StrictUndefined,
    "trim_blocks": True,
    "lstrip_blocks": True,
    "keep_trailing_newline": True,
}
