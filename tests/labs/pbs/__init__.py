"""A strict stand-in for OpenPBS 23.06. It shares no code with hpcgen or with OpenPBS.

It follows runs of OpenPBS, some of which are kept in recorded/, and reproduces their traps. It refuses any option that
it does not know. `Site` lists what a test can configure, and `Request` what a job was understood to ask for. It is
built as the LSF stand-in is: see tests.labs.stand_in. Altair's PBS Professional was never run.

Recorded but not enforced: memory, cpusets, mail, accounts, projects, place=group, -R, and a site's job-wide resources.
Absent: interactive jobs, reservations, staging, the before* dependencies, the state E, and most of qstat's tables.

Unlike OpenPBS, it notices the end of the walltime at once, ends processes that left the job's session, always signals
a parent before its children, and prints only valid JSON. Its cgroups hook follows that hook's source, not a run.
A job that another submits seems to come from the server. As hosts have only loopback, Open MPI takes the first host's
full name for another host's.

PALS was never run either. Its mpiexec follows the guides of sites that have it. Assumed:
- Every rank gets the caller's whole environment, with the caller's CUDA_VISIBLE_DEVICES, and starts in its folder.
- Ranks fill the hosts in blocks, evenly if there is no --ppn. Only rank 0 reads the caller's input.
- PALS_LOCAL_SIZE exists, and no variable gives the number of ranks unless `Site.pals_pmi` is set.
- `--cpu-bind none` is accepted, and a list needs an entry for each rank of a node. Nothing is really bound.
- When a rank fails, the others get TERM, then KILL, and mpiexec returns that rank's status.
- HUP, INT, QUIT, TERM, USR1 and USR2 are forwarded to all of each rank's processes. PBS itself signals no rank.
- It serves no PMI, so real MPI programs cannot run under it.
"""

from .request import Request
from .resources import Chunk
from .server import StandIn
from .site import Host, Queue, Site

__all__ = ["Chunk", "Host", "Queue", "Request", "Site", "StandIn"]
