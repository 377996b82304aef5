"""Fits a line with Lightning, on GPUs or else on CPUs. Nothing in it is particular to a scheduler."""

import argparse

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset

STEPS, BATCH = 50, 64


class Line(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)
        self.losses: list[float] = []

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        (inputs,) = batch
        loss = torch.nn.functional.mse_loss(self.layer(inputs), inputs.sum(dim=1, keepdim=True))
        self.losses.append(loss.item())
        return loss

    def on_train_end(self) -> None:
        samples = self.all_gather(len(self.losses) * BATCH).sum()
        self.print(f"trained on {samples} samples: loss {self.losses[0]:.3f} -> {self.losses[-1]:.3f}")

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.05)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--devices", type=int, default=1, help="on each node")
    options = parser.parse_args()

    lightning.seed_everything(0)
    data = TensorDataset(torch.randn(STEPS * BATCH * options.nodes * options.devices, 8))
    trainer = lightning.Trainer(
        num_nodes=options.nodes, devices=options.devices, strategy="ddp", max_epochs=1, barebones=True
    )
    trainer.fit(Line(), DataLoader(data, batch_size=BATCH))


if __name__ == "__main__":
    main()
