"""Turn a YAML job into a batch script. The public Python interface is what this file names."""

from hpcgen.api import HpcgenNote, Job, render, submit
from hpcgen.errors import HpcgenError
from hpcgen.version import VERSION as __version__

__all__ = ["HpcgenError", "HpcgenNote", "Job", "__version__", "render", "submit"]
