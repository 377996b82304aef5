"""The launchers, by name: what each needs of a job. Its words are in templates/launchers."""

from hpcgen.launchers.mpi import Blaunch, IntelMpi, Jsrun, Mpich, OpenMpi, Pals, Srun
from hpcgen.launchers.pytorch import Accelerate, DeepSpeed, Torch, Torchrun
from hpcgen.launchers.single import Once
from hpcgen.model import Launcher

_ALL = (Once, Srun, OpenMpi, Mpich, IntelMpi, Jsrun, Blaunch, Pals, Torch, Torchrun, DeepSpeed, Accelerate)
LAUNCHERS: dict[str, Launcher] = {kind.name: kind() for kind in _ALL}
