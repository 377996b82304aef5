"""The id of a job, as `submit` prints it."""

from __future__ import annotations

import re
from typing import NamedTuple

from hpcgen.errors import BadValue
from hpcgen.spec.descriptor import Descriptor

_CLUSTER = r"(?:(?P<cluster>[\w.-]+):)?"
_ELEMENT = r"(?:_(?P<index>[0-9]{1,9})|\[(?P<bracketed>[0-9]{1,9})\])?"


class JobId(NamedTuple):
    """A job, or one element of an array by the scheduler's own index."""

    job: str
    """Opaque: the whole job's id, as its scheduler writes it."""
    element: str = ""
    cluster: str | None = None
    """Set if the scheduler has named one beside the id. Each cluster numbers its own jobs."""

    @staticmethod
    def parse(text: str, *schedulers: Descriptor) -> JobId:
        """Reads an id that has the form of one of the schedulers'."""
        for each in schedulers:
            found = re.fullmatch(f"{_CLUSTER}(?P<job>{each.id_form}){_ELEMENT}", text.strip(), re.ASCII)
            # `1:2` is how some schedulers write two jobs, and no cluster.
            if found and not re.fullmatch(f"[0-9]+|{each.id_form}", found["cluster"] or ""):
                index = found["index"] or found["bracketed"]
                return JobId(found["job"], str(int(index)) if index else "", found["cluster"])
        examples = " or ".join(dict.fromkeys(each.id_example for each in schedulers))
        raise BadValue(f"`{text}` is not a job id", f"Write it as `hpcgen submit` printed it, like {examples}.")

    def __str__(self) -> str:
        return on_cluster(self.cluster, f"{self.job}_{self.element}" if self.element else self.job)


def on_cluster(cluster: str | None, id: str) -> str:
    """The cluster comes first, so that `${id}_5` still names an element."""
    return f"{cluster}:{id}" if cluster else id
