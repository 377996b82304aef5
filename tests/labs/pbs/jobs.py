"""A job, an array, or an element of one, and the attributes that qstat shows of it."""

import time
from collections import Counter
from dataclasses import dataclass, field

from .dependencies import show_dependencies
from .request import Request
from .site import SERVER
from .values import clock

DELETED, FINISHED, FAILED = 91, 92, 93
COULD_NOT_START, OVER_WALLTIME = -3, -29
_SUBSTATES = {"Q": 10, "H": 20, "W": 30, "R": 42, "B": 70}
_ORDER = """
    Job_Name Job_Owner resources_used job_state queue server Account_Name Checkpoint ctime depend Error_Path exec_host
    exec_vnode Execution_Time group_list Hold_Types Join_Path Keep_Files Mail_Points Mail_Users mtime Output_Path
    Priority qtime Rerunable Resource_List stime obittime session_id jobdir Shell_Path_List substate User_List
    Variable_List comment etime umask run_count block sandbox Stageout_status Exit_status Submit_arguments array
    array_id array_index array_state_count array_indices_submitted array_indices_remaining history_timestamp project
    Remove_Files Submit_Host max_run_subjobs
"""
_RANKS = {name: rank for rank, name in enumerate(_ORDER.split())}
_ARRAY_ONLY = ("array", "array_indices_submitted", "max_run_subjobs")


@dataclass(eq=False)
class Job:
    number: int
    request: Request
    index: int | None = None
    array: "Job | None" = None
    elements: list = field(default_factory=list)
    holds: set = field(default_factory=set)  # "u" by the user, "s" after failures to start
    awaited: list = field(default_factory=list)  # (kind, id) of the dependencies that are not yet met
    linked: list = field(default_factory=list)  # all it ever had: one that qalter replaced can still delete it
    dependents: list = field(default_factory=list)
    run: object = None  # the latest
    outcome: int | None = None  # the substate, once it has ended
    exit_status: int | None = None
    is_orphan: bool = False  # deleted because a dependency cannot be met
    run_count: int = 0
    comment: str = ""
    submitted: float = field(default_factory=time.time)
    started: float | None = None
    ended: float | None = None

    @property
    def id(self):
        subscript = "[]" if self.elements else f"[{self.index}]" if self.array else ""
        return f"{self.number}{subscript}.{SERVER}"

    @property
    def is_running(self):
        return self.run is not None and not self.run.is_over

    @property
    def state(self):
        if self.outcome:
            return "X" if self.array and not self.array.outcome else "F"
        if self.is_running:
            return "R"
        if self.holds or self.awaited:
            return "H"
        if (self.request.not_before or 0) > time.time():
            return "W"
        return "B" if self.elements and self.started else "Q"

    def attributes(self):
        """Resource_List.ncpus and the like are keys of their own. Variable_List is a dictionary."""
        shown = self.request.stored | self._progress()
        shown["Variable_List"] = self.request.variables
        for name, letter in (("Output_Path", "o"), ("Error_Path", "e")):
            default = f"{SERVER}:{self.request.variables['PBS_O_WORKDIR']}/{self.request.name}.{letter}{self.number}"
            shown.setdefault(name, default + (".^array_index^" if self.request.indices else ""))
        if self.elements:
            shown |= self._array_progress()
        elif self.array:
            shown |= dict.fromkeys(_ARRAY_ONLY)
            if self.started:
                shown |= dict.fromkeys(("Checkpoint", "Hold_Types", "Submit_arguments"))
                shown |= {"array_id": self.array.id, "array_index": self.index}
                for name in ("Output_Path", "Error_Path"):
                    shown[name] = shown[name].replace("^array_index^", str(self.index))
            elif self.outcome:  # PBS keeps nothing of it, and makes up a success
                shown |= {"substate": FINISHED, "comment": "Subjob finished", "Exit_status": self.array.exit_status}
        names = sorted(shown, key=lambda name: _RANKS[name.partition(".")[0]])
        return {name: shown[name] for name in names if shown[name] is not None}

    def _progress(self):
        holds = "".join(sorted(self.holds | ({"s"} if self.awaited else set()), reverse=True))
        depend = self.awaited + [(kind.replace("after", "before"), job) for kind, job in self.dependents]
        shown = {
            "job_state": self.state,
            "substate": self.outcome or (22 if self.awaited else _SUBSTATES[self.state]),
            "Hold_Types": holds or "n",
            "depend": show_dependencies(depend) or None,
            "comment": self.comment or None,
            "run_count": self.run_count or None,
            "Exit_status": self.exit_status,
            "history_timestamp": self.ended and int(self.ended),
        }
        moments = {"ctime": self.submitted, "qtime": self.submitted, "stime": self.started}
        moments |= {"mtime": self.ended or self.started or self.submitted, "obittime": self.started and self.ended}
        moments["etime"] = None if holds or self.state == "W" else self.submitted
        shown |= {name: time.ctime(moment) for name, moment in moments.items() if moment}
        if self.run:
            used = {"cpupercent": 0, "cput": clock(0), "mem": "0kb", "ncpus": self.request.resources["ncpus"]}
            used |= {"vmem": "0kb", "walltime": clock(self.run.seconds_used)}
            shown |= {f"resources_used.{name}": value for name, value in used.items()} | self.run.attributes()
        return shown

    def _array_progress(self):
        count = Counter(element.state for element in self.elements)
        waiting = [element.index for element in self.elements if element.state == "Q"]
        step = self.request.indices.step
        span = f"{waiting[0]}-{waiting[-1]}" + (f":{step}" if step > 1 else "") if waiting else "-"
        return {
            "array_state_count": f"Queued:{count['Q']} Running:{count['R']} Exiting:0 Expired:{count['X']}",
            "array_indices_remaining": waiting[0] if len(waiting) == 1 else span,
            "Stageout_status": None if self.exit_status is None else 1,
        }
