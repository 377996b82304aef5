"""PyTorch's launchers. None uses ssh, and each starts the wrapper as its worker."""

from collections.abc import Container

from hpcgen.errors import Report
from hpcgen.launchers.mpi import Srun
from hpcgen.model import Launcher, Plan


class _Meeting(Launcher):
    visible = "all"
    meets_at_port = True


class Torch(_Meeting):
    name = "torch"
    forks = True

    def reaches_hosts(self, natives: Container[str]) -> bool:
        return Srun.name in natives

    def check_arguments(self, plan: Plan, report: Report) -> None:
        if self.reaches_hosts(plan.scheduler.launchers):
            Srun().check_arguments(plan, report)
        elif plan.job.launcher_args:
            report.note(
                "ignored-key", "launcher_args", "ignored: they are srun's, and here the script starts the ranks itself"
            )


class Torchrun(_Meeting):
    name = "torchrun"
    per_node = allows_uneven_nodes = takes_rendezvous_timeout = True
    own_options = """--nproc-per-node --nnodes --node-rank --master-addr --master-port --standalone --rdzv-endpoint
        --rdzv-backend -m --module --run-path --virtual-local-rank --numa-binding"""


class DeepSpeed(_Meeting):
    name = "deepspeed"
    per_node = True
    own_options = """-H --hostfile -i --include -e --exclude --num-gpus --num-accelerators --num-nodes --node-rank
        --master-addr --master-port --launcher --module --bind-cores-to-rank"""


class Accelerate(_Meeting):
    name = "accelerate"
    per_node = takes_rendezvous_timeout = True
    own_options = """--num-processes --num-machines --machine-rank --main-process-ip --main-process-port --gpu-ids
        --multi-gpu --cpu --rdzv-backend -m --module --enable-cpu-affinity --deepspeed-multinode-launcher"""
