"""Turn a YAML job into a batch script. The public Python interface is what this file names."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from hpcgen.errors import HpcgenError
from hpcgen.version import VERSION as __version__

__all__ = ["HpcgenError", "HpcgenNote", "__version__", "render"]


class HpcgenNote(UserWarning):
    """What the command line prints as a note."""


def render(job: str | os.PathLike[str] | Mapping[str, Any], profile: str | os.PathLike[str] | None = None) -> str:
    """The script for a job, given as a file's path or as a mapping with the same keys.

    `profile` is a name or a path. A refused job raises `HpcgenError`; notes are `HpcgenNote` warnings.
    """
    # Imported here, so that commands that render nothing start faster.
    from hpcgen.pipeline import plan_job
    from hpcgen.spec.documents import from_mapping, read_document
    from hpcgen.templating import write_script

    document = from_mapping(job) if isinstance(job, Mapping) else read_document(job)
    plan, notes = plan_job(document, os.fspath(profile) if profile else None)
    for note in notes:
        warnings.warn(str(note), HpcgenNote, stacklevel=2)
    return write_script(plan)
