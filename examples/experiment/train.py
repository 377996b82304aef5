"""Trains on every rank, and goes on from where the last run has saved. It is small enough to need no GPU."""

import gc
import signal
import time

import torch
import torch.distributed as dist
from model import SAVED, network, samples
from torch.nn.parallel import DistributedDataParallel

STEPS = 150

warnings = []
signal.signal(signal.SIGUSR1, lambda *_: warnings.append(True))
dist.init_process_group("gloo")
rank, ranks = dist.get_rank(), dist.get_world_size()

model, step = network(), 0
if SAVED.exists():
    step, weights = torch.load(SAVED)
    model.load_state_dict(weights)
print(f"rank {rank} of {ranks} starts at step {step}")

shared = DistributedDataParallel(model)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
inputs, targets = (each[rank::ranks] for each in samples())
warned = torch.tensor(0)
while step < STEPS and not warned:
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(shared(inputs), targets).backward()
    optimizer.step()
    step += 1
    time.sleep(0.1)  # in place of a larger model
    # The ranks get the signal at different moments, but must stop after the same step.
    dist.all_reduce(warned := torch.tensor(len(warnings)))
    if rank == 0 and (warned or step % 10 == 0):
        torch.save((step, model.state_dict()), SAVED.with_suffix(".part"))
        SAVED.with_suffix(".part").replace(SAVED)

# If gloo's threads outlive the interpreter, they can abort it.
del shared
gc.collect()
dist.destroy_process_group()
