"""Turns a hand-written script into a job file, and proves the result by planning it and reading its header back."""

import os
import re
from typing import Any, NamedTuple

from hpcgen.errors import BadValue, Diagnostic, HpcgenError, Origin, Report, in_order
from hpcgen.files import PROFILES, STDIN
from hpcgen.model import Directive, Plan
from hpcgen.resolve.planning import Mode, resolve
from hpcgen.schedulers import scheduler_named
from hpcgen.schedulers.reading import Part, Reading
from hpcgen.schedulers.stated import Findings, Stated
from hpcgen.scripts.convert.body import import_body
from hpcgen.scripts.convert.draft import Draft
from hpcgen.scripts.convert.writing import UNSET, job_file
from hpcgen.scripts.lint.checks import HETEROGENEOUS, check_script
from hpcgen.scripts.source import Script
from hpcgen.spec.documents import parse_document
from hpcgen.spec.profiles import Profile, load_profile

# With one of these errors, there is no telling what the header was meant to ask for.
_FATAL = frozenset({"template", "bad-directive", "bad-value"})
_BODY_KEYS = frozenset({"init", "modules", "conda", "venv", "env", "setup", "script", "shell"})
# What a job file means when it says nothing.
_DEFAULTS: dict[str, Any] = {"nodes": 1, "tasks_per_node": 1, "launcher": "none"}
_DEFAULTS |= {"gpu.mode": "shared", "gpu.mps": False, "gpu.dedicated": True}


class Imported(NamedTuple):
    job: str
    """The text of the job file."""
    notes: list[Diagnostic]


def import_script(content: bytes, file: str, profile: Profile | None = None) -> Imported:
    """`profile` is the site that the script was written for. Raises `HpcgenError` if the file cannot be imported."""
    script = Script(content, file, profile.scheduler if profile else None)
    if script.header.heterogeneous:
        remedy = "A job file describes one kind of node. Keep the script, or import each part as a job of its own."
        raise HpcgenError(Diagnostic(HETEROGENEOUS, remedy, Origin(file), code="heterogeneous"))
    if profile and profile.scheduler != script.scheduler.name:
        message = f"this script is for {script.scheduler.title}, but `{profile.name}` is not"
        remedy = f"Here -p names the site that the script was written for. Give `-p {profile.name}` to `render`."
        raise HpcgenError(Diagnostic(message, remedy, Origin(file), code="site-syntax"))
    if broken := re.search("[\udc80-\udcff]", script.text):
        origin = Origin(file, script.text.count("\n", 0, broken.start()) + 1)
        raise HpcgenError(Diagnostic("this is not UTF-8 text", "Save the file as UTF-8.", origin, code="encoding"))
    reading = script.interpret(profile.site if profile else None)
    check_script(script, reading)
    findings = in_order(script.findings.all)
    refusing = _FATAL | {"unexpanded"} if script.header.unreadable else _FATAL
    if fatal := [found for found in findings if found.code in refusing and found.severity == "error"]:
        raise HpcgenError(*fatal)
    notes = [found._replace(severity="note") for found in findings if found.code != "encoding"]
    imported = _Importer(script, profile).run()
    return imported._replace(notes=in_order([*notes, *imported.notes]))


class _Importer:
    def __init__(self, script: Script, profile: Profile | None) -> None:
        self.script, self.site = script, profile.site if profile else None
        self.profile = profile or load_profile(str(PROFILES / f"{script.scheduler.name}.yaml"))

    def run(self) -> Imported:
        """Tries the tidiest job first, and keeps more of the body as it is each time that is refused."""
        reasons: list[Diagnostic] = []
        for set_up, launcher in ((True, True), (True, False), (False, False)):
            try:
                if imported := self.attempt(set_up=set_up, launcher=launcher):
                    return imported
            except HpcgenError as error:
                reasons = [found for found in error.diagnostics if found.severity == "error"]
        raise HpcgenError(*map(self.about_script, reasons))

    def about_script(self, reason: Diagnostic) -> Diagnostic:
        """A line of the job file would mean nothing to the user, who never sees that file."""
        origin = reason.origin if reason.origin and not reason.key else Origin(self.script.file)
        message = f"no job file can say what this script does: {reason.message}"
        return Diagnostic(message, reason.remedy, origin, code="unsupported")

    def attempt(self, *, set_up: bool, launcher: bool) -> Imported | None:
        """Keeps more of the header as directives until the job renders, and gives the same request."""
        script, dialect = self.script, self.script.dialect
        use = script.use._replace(by_hpcgen=launcher)
        reading = dialect.interpret(script.header, use, self.site)
        if not script.header.get(*script.options.name) and script.file != STDIN:
            name = os.fsencode(os.path.basename(script.file)).decode(errors="replace")
            reading.add([], {"name": dialect.job_name(name)})
        while draft := import_body(script, reading, self.profile.site, set_up=set_up, launcher=launcher):
            text = job_file(self.keys(reading, draft), draft.comments)
            try:
                plan = self.plan(text)
            except HpcgenError as error:
                keys = {found.key for found in error.diagnostics if found.severity == "error"}
                blamed = [part for part in reading.parts if keys & part.keys.keys()]
                is_of_body = launcher or any(key.partition(".")[0] in _BODY_KEYS for key in keys)
                if _fall_back(blamed) or (not is_of_body and _fall_back(reading.parts)):
                    continue
                raise
            if self.hides_gpus(plan) and _fall_back([part for part in reading.parts if _keys_ask_for_gpus(part)]):
                continue
            again = dialect.interpret(dialect.read(plan.header, (), Findings(script.file)), use, self.site)
            said: dict[str, Any] = {**_DEFAULTS, "mail.when": []}
            said |= {key: value for part in again.parts for key, value in part.keys.items()}
            stated = (part for part in reading.parts if part.form == "keys" and (part.stated or part.generated))
            if not _fall_back([part for part in stated if any(said.get(key) != part.keys[key] for key in part.keys)]):
                return Imported(text, self.notes(reading, draft, plan))
        return None

    def hides_gpus(self, plan: Plan) -> bool:
        """A whole node may come with all of its GPUs, and a rendered script shows only as many as the keys ask for."""
        has_all = plan.node and plan.node.gpus == plan.request.gpus_per_node
        return plan.whole_node and not has_all and not self.script.is_generated

    def plan(self, text: str) -> Plan:
        document = parse_document(text.encode(), self.script.file)
        # A site's limits are no reason to change what the script asks for.
        return resolve([document], self.profile, (), Report(STDIN, document.origins), Mode(force=bool(self.site)))

    def keys(self, reading: Reading, draft: Draft) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        own = dict(draft.own_keys)
        raw: list[Stated] = []
        omit: list[str] = []
        for part in reading.parts:
            omit += part.omit
            if part.form != "raw":
                keys |= {key: value for key, value in part.keys.items() if key not in part.at_home}
            if part.form == "keys":
                own |= {key: part.keys[key] for key in part.at_home}
            if part.form != "keys":
                raw += part.stated
                replaced = {stated.option for stated in part.stated}.difference(self.script.options.requirements)
                omit += [option for option in part.generated if option not in replaced]
            if part.form == "both":
                cleared = (key for key in part.keys if not key.startswith(("output", "error", "mail")))
                own |= {key.partition(".")[0]: UNSET for key in (*cleared, *part.away)}
        # Where the site has a default of its own, silence would mean that.
        of_site = {key for defaults in self.profile.defaults.values() for key in defaults.origins}
        keys = {"launcher": "none"} | keys
        keys = {key: value for key, value in keys.items() if _DEFAULTS.get(key) != value or key in of_site}
        own = {
            key: value for key, value in own.items() if value is not UNSET or any(top.startswith(key) for top in keys)
        }
        own["directives"] = [self.spell(stated) for stated in raw if not self.is_implied(stated, keys)] or None
        own["omit"] = list(dict.fromkeys(omit)) or None
        return keys | draft.keys | {f"{self.script.scheduler.name}.{key}": value for key, value in own.items()}

    def is_implied(self, stated: Stated, keys: dict[str, Any]) -> bool:
        """Whether the keys give this directive by themselves."""
        start = self.script.dialect.implied.get(stated[:2])
        return start is not None and any(key.startswith(start) for key in ("", *keys))

    def spell(self, stated: Stated) -> str:
        try:
            return scheduler_named(self.script.scheduler.name).spell(Directive(*stated[:2])).partition(" ")[2]
        except BadValue as problem:
            origin = Origin(self.script.file, stated.line)
            raise HpcgenError(Diagnostic(str(problem), problem.remedy, origin, code="bad-directive")) from None

    def notes(self, reading: Reading, draft: Draft, plan: Plan) -> list[Diagnostic]:
        for part in (part for part in reading.parts if part.note):
            draft.notes.note("approximated", part.line, part.note, part.remedy)
        if self.script.is_generated:
            draft.notes.note(
                "approximated", None, "hpcgen wrote this script, so its job file is a better start than this one"
            )
        if added := self.additions(reading, draft, plan):
            draft.notes.note("approximated", None, f"the rendered script adds {', '.join(added)}")
        return draft.notes.all

    def additions(self, reading: Reading, draft: Draft, plan: Plan) -> list[str]:
        """What the rendered script says that this one left to the scheduler."""
        header, added = self.script.header, []
        keys = {*draft.keys, *(key for part in reading.parts for key in part.keys)}
        for directive in plan.directives:
            if (more := self.script.dialect.additions(header, directive)) is not None:
                added += more
            elif not header.get(directive.option):
                added.append(f"`{self.spell(Stated(directive.option, directive.value, 0))}`")
        added += [f"the module {name}" for name in plan.job.modules if name not in draft.keys.get("modules", ())]
        added += [f"${name}" for name in plan.job.env if f"env.{name}" not in keys]
        of_site = plan.job.setup.strip().removesuffix(draft.own_keys.get("setup", "").strip())
        added += ["the site's set-up lines"] * bool(plan.site.setup or of_site)
        if plan.request.gpus_per_node and not self.script.is_generated:
            added.append("a check that the job has its GPUs")
        return added


def _keys_ask_for_gpus(part: Part) -> bool:
    return part.form == "keys" and "gpus_per_node" in part.keys


def _fall_back(parts: list[Part]) -> bool:
    """Keeps more of each part as directives. False if none can give way any further."""
    open_parts = [part for part in parts if part.form != "raw" and part.fallback != "keys"]
    for part in open_parts:
        part.form = part.fallback if part.form == "keys" else "raw"
    return bool(open_parts)
