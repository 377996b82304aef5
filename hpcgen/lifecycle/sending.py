"""Handing one plan to its scheduler."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from hpcgen.errors import Diagnostic, HpcgenError, Origin, refusal
from hpcgen.model import Plan, Role
from hpcgen.names import file_stem
from hpcgen.resolve.logs import fixed_folder
from hpcgen.results import OWNER, create, write_whole
from hpcgen.schedulers.client import Client, client_for
from hpcgen.schedulers.commands import ask
from hpcgen.shell import quoting
from hpcgen.spec.ids import JobId
from hpcgen.templating import write_script

SUBMIT_SECONDS = 300
LOOK_FIRST = "Look at `hpcgen status` before you submit it again."


class Submitted(NamedTuple):
    id: JobId
    script: Path
    """The kept copy."""
    remarks: str
    """Whatever else the site printed."""


def submit(plan: Plan) -> Submitted:
    """Submit from the current folder, once: a second try could make a second job."""
    client, submitter, script = client_for(plan.profile), plan.scheduler.submitter, write_script(plan)
    folder, stem = make_log_folders(plan), file_stem(plan.name)
    draft = folder / f"{stem}-{os.urandom(4).hex()}.sh"
    as_file = plan.site.submit.form == "file"
    runs_draft = as_file and not client.copies_file
    named = str(draft.absolute()) if "workdir" in plan.raw_roles else os.path.join(".", draft)
    if runs_draft and quoting.quote(named) != named:
        message = f"{submitter} would take the script's path, {named}, for several words of shell"
        raise refusal(message, "Keep the job's name and its log's folder to letters, digits and . _ -")
    if not os.access(folder, os.W_OK):
        remedy = "Submit from a folder that you can write to, or set `output`."
        raise refusal("the log and the script's copy cannot be written here", remedy, Origin(str(folder.absolute())))
    # Whatever its files allow, the script may hold a secret from the command line.
    write_whole(draft, script, allowed=OWNER, executable=True)
    try:
        words, text = ([*_command(plan), named], "") if as_file else (_command(plan), script)
        answer = ask(words, text=text, seconds=SUBMIT_SECONDS, variables=_unset(client, plan))
    except HpcgenError:
        draft.unlink()
        raise
    except KeyboardInterrupt:
        raise refusal(f"{submitter} was interrupted, so the job may or may not exist", LOOK_FIRST) from None
    found = client.accepted.search(answer.stdout)
    if not found and answer.status == 0:  # a site's wrapper may send everything to standard error
        found = client.accepted.search(answer.stderr)
    if not found:
        if (answer.status or 0) > 0 and not client.unsure.search(answer.words):
            draft.unlink()
            raise refusal(f"{answer.program} refused the job:", answer.words)
        outcome = Diagnostic("no job id came back, so the job may or may not exist", LOOK_FIRST)
        raise HpcgenError(*answer.failure().diagnostics, outcome)
    job = JobId(found["job"], cluster=found.groupdict().get("cluster"))
    kept = folder / f"{stem}-{file_stem(plan.scheduler.in_file_names(job.job))}.sh"
    try:
        create(kept, script, OWNER)
        if not runs_draft:
            draft.unlink()
    except OSError:  # the name may be taken; the job exists, so its id must get out
        kept = draft
    rest = answer._replace(stdout=answer.stdout.replace(found[0], ""), stderr=answer.stderr.replace(found[0], ""))
    return Submitted(job, kept, rest.words)


def rehearse(plan: Plan, script: str) -> str | None:
    """What the scheduler says of the job without queueing it; None if it cannot be asked."""
    client, command = client_for(plan.profile), _command(plan)
    # A site's own command might ignore the option, and submit.
    if not client.rehearsal or os.path.basename(command[0]) != plan.scheduler.submitter:
        return None
    answer = ask([*command, *client.rehearsal], text=script, variables=_unset(client, plan))
    answer.checked()
    return answer.words


def _unset(client: Client, plan: Plan) -> dict[str, None]:
    return dict.fromkeys([*client.disturbing, *client.withheld(plan)])


def _command(plan: Plan) -> Sequence[str]:
    return plan.site.submit.command or [plan.scheduler.submitter]


def make_log_folders(plan: Plan) -> Path:
    """Returns the folder of the output, or the current one if the output is not kept."""
    base = Path(_directed(plan, "workdir") or "")
    base = Path() if re.search("%[A-Za-z]", str(base)) else base
    folders, logs = [], plan.scheduler.logs_in(plan.directives)
    for log in (logs.get("output"), logs.get("error")):
        path = client_for(plan.profile).unescaped((log and log.value) or "")
        folders.append(base / fixed_folder(path, plan.name) if path and not path.startswith("/dev/") else Path())
        try:
            folders[-1].mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise refusal(f"cannot make the log's folder: {error.strerror}", origin=Origin(str(folders[-1]))) from None
    return folders[0]


def _directed(plan: Plan, role: Role) -> str | None:
    """The header's value, which may come from a raw directive."""
    return next((directive.value for directive in plan.directives if role in plan.scheduler.roles(directive)), None)
