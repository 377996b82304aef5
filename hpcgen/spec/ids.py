"""The id of a job, as `submit` and `status` print it."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from hpcgen.errors import BadValue, either
from hpcgen.files import YAML_SUFFIXES
from hpcgen.spec.descriptor import Descriptor

_NUMBER = "[0-9]{1,9}"
_SPAN = f"({_NUMBER})(?:-({_NUMBER})(?::([1-9][0-9]{{0,8}}))?)?"
_ELEMENTS = rf"(?:_(?P<index>{_NUMBER})|_?\[(?P<spans>{_SPAN}(?:,{_SPAN})*)(?:%{_NUMBER})?\])?"
_CLUSTER_BEFORE = r"(?:(?P<before>[\w.-]+):)?"
_CLUSTER_AFTER = r"(?(before)|(?:@(?P<after>[\w.-]+))?)"


class JobId(NamedTuple):
    """A job, or elements of an array by the scheduler's own indices."""

    job: str
    """Opaque: the whole job's id, as its scheduler writes it."""
    element: str = ""
    """Like 5, or [1-9:2,12] for several."""
    cluster: str | None = None
    """Set if the scheduler has named one beside the id. Each cluster numbers its own jobs."""

    @staticmethod
    def parse(text: str, *schedulers: Descriptor, aliases: bool = False) -> JobId:
        """Reads an id that has the form of one of the schedulers', or with `aliases` of its other names for jobs."""
        for each in schedulers:
            form = f"{each.id_form}|{each.alias_form}" if aliases else each.id_form
            found = re.fullmatch(f"{_CLUSTER_BEFORE}(?P<job>{form}){_ELEMENTS}{_CLUSTER_AFTER}", text.strip(), re.ASCII)
            # `1:2` is how some schedulers write two jobs, and no cluster.
            if found and not re.fullmatch(f"[0-9]+|{form}", found["before"] or ""):
                indices = found["index"] or found["spans"] or ""
                element = str(int(indices)) if indices.isdigit() else indices and f"[{indices}]"
                return JobId(found["job"], element, found["before"] or found["after"])
        examples = either(dict.fromkeys(each.id_example for each in schedulers))
        raise BadValue(f"`{text}` is not a job id", f"Write it as `hpcgen submit` printed it, like {examples}.")

    @property
    def whole(self) -> JobId:
        return self._replace(element="")

    @property
    def is_file(self) -> bool:
        """In `after`, a job file stands for the id that it will get."""
        return self.job.endswith(YAML_SUFFIXES)

    @property
    def is_range(self) -> bool:
        return self.element.startswith("[")

    def includes(self, indices: Collection[int]) -> bool:
        """Whether it names the whole job, or one of these elements."""
        return not self.element or any(index in span for span in spans(self.element) for index in indices)

    def __str__(self) -> str:
        return on_cluster(self.cluster, f"{self.job}_{self.element}" if self.element else self.job)


def spans(element: str) -> list[range]:
    """The indices in `5` or `[1-9:2,12%2]`, whose last number only limits how many run at once."""
    found = re.findall(_SPAN, element.partition("%")[0])
    return [range(int(first), int(last or first) + 1, int(step or 1)) for first, last, step in found]


def on_cluster(cluster: str | None, id: str) -> str:
    """The cluster comes first, so that `${id}_5` still names an element."""
    return f"{cluster}:{id}" if cluster else id
