"""A strict stand-in for IBM Spectrum LSF 10.1. It shares no code with hpcgen, and was never compared with a real LSF.

It follows IBM's manuals, public reports and, for how scripts are read, the behaviour of volclava (a descendant of
early LSF). It refuses what LSF refuses or overrides in silence, and any option that it does not know. It reproduces
LSF's traps. `Site` lists what a test can configure, and `Request` what a job was understood to ask for.

The scheduler is a thread of the process that makes a `StandIn`; the commands are thin clients of it. Each task runs in
namespaces that give it its host's name and /tmp. The hosts share a private network that has only loopback.

Recorded but not enforced: memory limits, affinity, select[], GPU modes and models, -P, -G, -U, -app and -sla.
No GPU or MPS daemon is behind the variables.

Assumed, for want of evidence:
- blaunch gives each host its own GPU list (`Site.blaunch_env` has the alternatives) and runs commands with /bin/sh.
- blaunch and jsrun catch no signal. When one dies, its tasks get TERM, then KILL.
- Several MPS daemons have one numbered pipe variable each, and no plain one.
- brequeue keeps the output of the run that it ends, unlike -Q.
- jsrun leaves the other tasks running after one fails, unless given -X 1.
- bjobs -o has all of its fields from 9.1.1, and its gpu_alloc counts device files (`Site.gpu_minors`).
- A -gpu key whose fix pack is uncertain arrives in the later one.
"""

from .request import Request
from .server import StandIn
from .site import Host, Queue, Site

__all__ = ["Host", "Queue", "Request", "Site", "StandIn"]
