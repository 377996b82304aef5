"""An interactive shell in an allocation of a job's size."""

import signal
import subprocess
import tempfile
from collections.abc import Sequence

from hpcgen.errors import refusal
from hpcgen.lifecycle.submissions import jobs_folder, own_folder
from hpcgen.model import Plan
from hpcgen.pipeline import Planned, plan_job
from hpcgen.schedulers.client import client_for
from hpcgen.spec.bases import with_bases
from hpcgen.spec.documents import Document, from_mapping
from hpcgen.templating import write_script

_FOR_BATCH = "array sweep pack farm after checkpoint output error mail snapshot rank_logs"


def plan_shell(
    job: Document, profile: str | None, settings: Sequence[Document], arguments: Sequence[str], *, force: bool
) -> Planned:
    """The job with a prompt in place of its program. A sweep gives it the values of its first element."""
    keys: dict[str, object] = dict.fromkeys(_FOR_BATCH.split()) | {"script": "hpcgen_prompt", "shell": None}
    below = []
    has_program = any(layer.data.keys() & {"command", "script"} for layer in with_bases([job, *settings]))
    if has_program and (batch := plan_job(job, profile, settings, arguments, force=True).plan).elements:
        first, sweep = batch.elements.first, batch.job.sweep
        values = sweep.combination(first * batch.job.pack) if sweep else {}
        env = {name: value.replace("$", "$$") for name, value in values.items()}
        below = [from_mapping({"env": env, "init": f"export HPCGEN_INDEX={first}"})]
        keys["launcher"] = "mpi" if batch.farm and batch.job.launcher == "none" else batch.job.launcher
    layers = [*settings, from_mapping(keys)]
    return plan_job(job, profile, layers, arguments, force=force, bases=below, interactive=True)


def open_shell(plan: Plan) -> int:
    """Returns when the user has left it, and so has given the allocation back."""
    script = write_script(plan)
    # The node must see the file.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".sh", dir=own_folder(jobs_folder())) as file:
        file.write(script)
        file.flush()
        words = [*script[2 : script.index("\n")].split(), file.name]
        if plan.scheduler.allocates:
            words = client_for(plan.profile).interactive(plan, words)
        status = _run(words)
    return status if status >= 0 else 128 - status


def _run(words: Sequence[str]) -> int:
    try:
        process = subprocess.Popen(words)
    except OSError as error:
        raise refusal(f"cannot run {words[0]}: {error.strerror}", "Run this on the cluster.") from None
    # A Ctrl-C reaches the process by itself. A terminal that closes may tell only this one.
    before = {signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN)}
    for number in (signal.SIGHUP, signal.SIGTERM):
        before[number] = signal.signal(number, lambda *_: process.send_signal(signal.SIGHUP))
    try:
        return process.wait()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
