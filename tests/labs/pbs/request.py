"""What PBS understands a submission to ask for."""

import os
import time
from dataclasses import dataclass

from .dependencies import parse_dependencies
from .directives import Arguments
from .options import LETTERS, USAGE, Options, log_attribute
from .resources import Chunk, is_within_limits, understand, with_defaults
from .site import SERVER, USER, Refusal
from .values import seconds

_DEFAULTS = {
    "Job_Owner": f"{USER}@{SERVER}",
    "server": SERVER,
    "Checkpoint": "u",
    "Join_Path": "n",
    "Keep_Files": "n",
    "Mail_Points": "a",
    "Priority": "0",
    "project": "_pbs_project_default",
    "Submit_Host": SERVER,
}
_ATTRIBUTES = {
    "N": "Job_Name",
    "A": "Account_Name",
    "c": "Checkpoint",
    "j": "Join_Path",
    "k": "Keep_Files",
    "m": "Mail_Points",
    "M": "Mail_Users",
    "p": "Priority",
    "P": "project",
    "R": "Remove_Files",
    "S": "Shell_Path_List",
    "u": "User_List",
}
OVER_LIMITS = "Job violates queue and/or server resource limits"


@dataclass
class Request:
    attributes: dict[str, str]  # as qstat names and shows them, but for the fields below
    resources: dict[str, str]  # Resource_List
    chunks: list[Chunk]  # select=2 makes two
    variables: dict[str, str]  # Variable_List
    indices: range | None
    dependencies: list[tuple[str, str]]  # as ("afterok", "205.head")
    script: str
    command: list[str] | None  # what followed --, in place of a script
    not_before: float | None

    @property
    def name(self):
        return self.attributes["Job_Name"]

    @property
    def queue(self):
        return self.attributes["queue"]

    @property
    def walltime(self):
        """In seconds."""
        return seconds(self.resources["walltime"]) if "walltime" in self.resources else None

    @property
    def stored(self):
        """The attributes together with Resource_List.NAME."""
        return self.attributes | {f"Resource_List.{name}": value for name, value in sorted(self.resources.items())}

    def enter(self, name, site):
        """Join the queue if it takes the job, and say whether it did."""
        queue = site.queues[name]
        if not (queue.enabled and is_within_limits(self.resources, queue, site)):
            return False
        self.attributes["queue"] = name
        if not queue.route_to:
            self.resources = with_defaults(self.resources, queue, site)
        return True


def read_submission(call):
    """Return qsub's options, its script, and its command."""
    arguments, options = Arguments(call.arguments, LETTERS), Options()
    errors = options.add(arguments)
    if errors or len(arguments.operands) > 1 or arguments.command == []:
        call.complain("".join(f"qsub: {error}\n" for error in errors) + USAGE)
        raise Refusal(2, "")
    file = next((name for name in arguments.operands if name != "-"), None)
    try:
        if file:
            with open(os.path.join(call.folder, file), errors="surrogateescape", newline="") as stream:
                script = stream.read()
        else:
            script = "" if arguments.command else call.read()
    except OSError as error:
        raise Refusal(1, f"script file:: {error.strerror}") from None
    options.add_directives(script, call.environment)
    options.plain.setdefault("N", os.path.basename(file or "STDIN"))
    if "I" in options.plain:
        raise Refusal(1, "\tstandard input and output must be a terminal for\n\tinteractive job submission")
    options.check()
    return options, script, arguments.command and [word for word in arguments.command if word]


def named_attributes(options, folder):
    """The attributes that qsub and qalter set by a letter."""
    attributes = {name: options.plain[letter] for letter, name in _ATTRIBUTES.items() if letter in options.plain}
    for letter, name in (("o", "Output_Path"), ("e", "Error_Path")):
        if letter in options.plain:
            attributes[name] = log_attribute(options.plain[letter], folder)
    return attributes


def make_request(options, script, command, call, site):
    indices, not_before = options.indices(), options.start_time()
    queue = options.plain.get("q", "").partition("@")[0] or site.default_queue
    variables = options.variables(call.environment) | _submitter_variables(call, queue)
    attributes = _DEFAULTS | named_attributes(options, call.folder) | options.extra
    attributes |= {"Rerunable": str(options.plain.get("r") != "n"), "Submit_arguments": " ".join(call.arguments)}
    dependencies = parse_dependencies(attributes.pop("depend")) if "depend" in attributes else []
    if "umask" in attributes:
        attributes["umask"] = str(int(attributes["umask"]))
    if not_before:
        attributes["Execution_Time"] = time.ctime(not_before)
    if indices:
        span, _, at_once = options.plain["J"].partition("%")
        attributes |= {"array": "True", "array_indices_submitted": span}
        attributes |= {"max_run_subjobs": at_once} if at_once else {}
    if queue not in site.queues:
        raise Refusal(170, "Unknown queue")
    resources, chunks = understand(options.resources, site)
    request = Request(attributes, resources, chunks, variables, indices, dependencies, script, command, not_before)
    if not site.queues[queue].enabled:
        raise Refusal(173, "Queue is not enabled")
    if site.queues[queue].from_route_only:
        raise Refusal(174, "Access to queue is denied")
    if indices and len(indices) > site.max_array_size:
        raise Refusal(3, "Array job exceeds server or queue size limit")
    if not request.enter(queue, site):
        raise Refusal(188, OVER_LIMITS)
    return request


def _submitter_variables(call, queue):
    copied = ("HOME", "LANG", "LOGNAME", "PATH", "MAIL", "SHELL", "TZ")
    variables = {f"PBS_O_{name}": call.environment[name] for name in copied if name in call.environment}
    # qsub keeps the shell's name for the folder, links and all.
    named = call.environment.get("PWD", "")
    folder = named if os.path.isabs(named) and os.path.realpath(named) == call.folder else call.folder
    return variables | {
        "PBS_O_INTERACTIVE_AUTH_METHOD": "resvport",
        "PBS_O_INTERACTIVE_ENCRYPT_METHOD": "",
        "PBS_O_WORKDIR": folder,
        "PBS_O_SYSTEM": "Linux",
        "PBS_O_QUEUE": queue,
        "PBS_O_HOST": SERVER,
    }
