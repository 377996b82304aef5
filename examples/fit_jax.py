"""Fits a line with JAX, on all devices of all processes. Nothing in it is particular to a scheduler."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np

STEPS, BATCH = 50, 64


@jax.jit
def step(weights: jax.Array, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
    loss, slope = jax.value_and_grad(lambda w: jnp.mean((inputs @ w - inputs.sum(axis=1)) ** 2))(weights)
    return weights - 0.05 * slope, loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--distributed", action="store_true", help="a launcher has started several processes")
    if parser.parse_args().distributed:
        jax.distributed.initialize()

    rows = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "batch"), jax.P("batch"))
    chance = np.random.default_rng(jax.process_index())
    weights, losses, samples = np.zeros(8, np.float32), [], 0
    for _ in range(STEPS):
        own = chance.standard_normal((BATCH * jax.local_device_count(), 8), np.float32)
        inputs = jax.make_array_from_process_local_data(rows, own)
        weights, loss = step(weights, inputs)
        losses.append(float(loss))
        samples += len(inputs)
    if jax.process_index() == 0:
        print(f"trained on {samples} samples: loss {losses[0]:.3f} -> {losses[-1]:.3f}")


if __name__ == "__main__":
    main()
