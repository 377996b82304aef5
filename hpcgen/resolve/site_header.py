"""The lines that a site's template adds to the header. They are merged and checked as raw directives are."""

import contextlib
import re
from collections.abc import Sequence

from hpcgen.errors import BadValue, Diagnostic, Report, nearest
from hpcgen.model import SHAPE_ROLES, Directive, Plan, Role, SiteHeader, SiteLine
from hpcgen.resolve.read_back import read_back
from hpcgen.shell.quoting import is_misread
from hpcgen.spec.schedulers import BATCH_SYSTEMS


class SiteLines:
    def __init__(self, plan: Plan, header: SiteHeader, report: Report) -> None:
        self._plan, self._scheduler, self._removed, self._report = plan, plan.scheduler, header.removed, report
        self._lines = {f"templates.{index}": line for index, line in enumerate(header.added)}
        report.origins = {**report.origins, **{key: line.origin for key, line in self._lines.items()}}
        self._directives = {key: self._read(key, line.text) for key, line in self._lines.items()}
        self.roles: set[Role] = set()
        """What they have taken over."""
        report.extend(map(self._out_of_place, header.astray))

    def merged_into(self, own: list[Directive]) -> list[Directive]:
        """Of two with the same option, the later counts."""
        scheduler, report = self._scheduler, self._report
        kept = [directive for directive in own if not self._is_removed(directive)]
        raws = [
            raw
            for key, line in self._lines.items()
            for raw in self._directives[key]
            if not (line.comes_first and self._displaced(kept, raw))
        ]
        for raw in raws:
            self._note_overridden(self._displaced(kept, raw), raw)
        header = scheduler.override(kept, raws, report)
        scheduler.check_raw(header, raws, self._plan.site, report)
        self.roles = {role for raw in raws for role in scheduler.roles(raw)} - SHAPE_ROLES
        if shaping := [raw for raw in raws if scheduler.roles(raw) & SHAPE_ROLES]:
            self._check_shape(own, header, shaping)
        return header

    def arranged(self, header: Sequence[Directive]) -> tuple[Sequence[str], Sequence[Directive], Sequence[str]]:
        """The lines above, the directives still to be spelt, and the lines below. A line that holds stays as typed."""
        present = set(header)
        typed = {key: line for key, line in self._lines.items() if present.issuperset(self._directives[key])}
        return (
            [line.text for line in typed.values() if line.comes_first],
            [directive for directive in header if directive.key not in typed],
            [line.text for line in typed.values() if not line.comes_first],
        )

    def _read(self, key: str, text: str) -> list[Directive]:
        prefix = self._scheduler.prefix
        if prefix and text.split()[:1] == [prefix] and text.startswith(prefix):
            with self._report.at("bad-directive", key):
                return [raw._replace(key=key) for raw in self._scheduler.split(text)]
        elif text.strip() and not text.startswith("#"):
            message = f"the header may hold only directives and comments, each from the line's start, not `{text}`"
            # Slurm ignores every directive after the first command, and says nothing.
            self._report.error("bad-template", key, message, "Put commands in the block site_setup.")
        elif (word := text.partition(" ")[0]) and word in (each.prefix for each in BATCH_SYSTEMS):
            message = f"{self._scheduler.title} takes `{text}` for a comment"
            self._report.note("foreign-directive", key, message, "Put it under a test of `scheduler`.")
        elif (found := re.match(r"#\w+(?= +-)", text)) and nearest(found[0], [prefix.lower()]):
            message = f"`{found[0]}` starts a comment, so the line has no effect"
            self._report.note("misspelt-directive", key, message, f"Write `{prefix}`.")
        return []

    def _out_of_place(self, line: SiteLine) -> Diagnostic:
        remedy = "Move it into the block header."
        if is_misread(line.text):
            message = f"the scheduler obeys `{line.text}` here too, where nothing checks it"
            return Diagnostic(message, remedy, line.origin, code="nested-directive")
        message = f"`{line.text}` has no effect below the header"
        return Diagnostic(message, remedy, line.origin, severity="note", code="dead-directive")

    def _is_removed(self, directive: Directive) -> bool:
        with contextlib.suppress(BadValue):
            return bool(self._removed) and self._scheduler.spell(directive) in self._removed
        return False

    def _displaced(self, own: list[Directive], raw: Directive) -> list[Directive]:
        """Those whose place it would take, as opposed to being joined with them."""
        header = self._scheduler.override(own, [raw], Report())
        return [directive for directive in own if directive not in header] if raw in header else []

    def _note_overridden(self, displaced: list[Directive], raw: Directive) -> None:
        """Only where the user has asked for something else."""
        for old in displaced:
            origin = self._report.origins.get(old.key) or self._report.origins.get(old.key.partition(".")[0])
            if origin and origin.file not in self._plan.profile.files and old[:2] != raw[:2]:
                line = self._lines[raw.key]
                message = f"{line.origin} puts `{line.text}` in its place"
                self._report.note("overridden", old.key, message, kind="overridden")

    def _check_shape(self, own: list[Directive], header: list[Directive], shaping: list[Directive]) -> None:
        """A template may spell the job's counts in its own way, but the script goes by the job's."""
        plan = self._plan
        before, after = read_back(plan, own), read_back(plan, header)
        if not before or not after:
            return
        counts: dict[Role, tuple[str, int | None, int | None]] = {
            "nodes": ("nodes", before.nodes, after.nodes),
            "tasks": ("tasks", before.tasks, after.tasks),
            "cpus": ("CPUs", before.cpus, after.cpus),
            "gpus": ("GPUs on a node", before.gpus_per_node, after.gpus_per_node),
        }
        for role, (what, wanted, given) in counts.items():
            if not wanted or given is None or given == wanted or (role == "cpus" and given > wanted):
                continue
            if plan.launcher.name == "none" and role != "gpus":
                self.roles.add(role)
                continue
            raw = next((raw for raw in shaping if role in self._scheduler.roles(raw)), shaping[0])
            message = f"{raw.option} changes the job's {what} from {wanted} to {given}, and the launch would not match"
            self._report.error("conflict", raw.key, message, "Leave that to the job, or set it under `defaults`.")
            return
