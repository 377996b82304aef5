"""The id of a job, as `submit` prints it."""

from __future__ import annotations

import re
from typing import NamedTuple

from hpcgen.errors import BadValue

_ID = re.compile(r"(?:([\w.-]+):)?([1-9][0-9]{0,11})(?:_([0-9]{1,9})|\[([0-9]{1,9})\])?", re.ASCII)


class JobId(NamedTuple):
    """A job, or one element of an array by the scheduler's own index."""

    number: int
    element: int | None = None
    cluster: str | None = None
    """Set if the scheduler has named one. Each cluster numbers its own jobs."""

    @staticmethod
    def parse(text: str) -> JobId:
        # `1:2` is two jobs in Slurm's own notation, and no cluster.
        if not (found := _ID.fullmatch(text.strip())) or (found[1] or "").isdigit():
            raise BadValue(f"`{text}` is not a job id", "Write it as `hpcgen submit` printed it, like 1234.")
        element = found[3] or found[4]
        return JobId(int(found[2]), int(element) if element else None, found[1])

    @property
    def local(self) -> str:
        """As its own cluster writes it."""
        return str(self.number) if self.element is None else f"{self.number}_{self.element}"

    def __str__(self) -> str:
        return on_cluster(self.cluster, self.local)


def on_cluster(cluster: str | None, id: str) -> str:
    """The cluster comes first, so that `${id}_5` still names an element."""
    return f"{cluster}:{id}" if cluster else id
