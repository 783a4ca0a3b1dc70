"""How near `patent`'s training comes to doing nothing but its matrix products, on one thread."""

import time

import numpy as np
import torch

from fed_ecg.config import load_config
from fed_ecg.model.model import Model
from fed_ecg.training.examples import Examples
from fed_ecg.training.loop import initial_weights, train

STEPS = 1000


def main() -> None:
    torch.set_num_threads(1)
    config, rng = (
        load_config("patent", pretraining={"epochs": 0, "steps": STEPS}),
        np.random.default_rng(0),
    )
    model = Model(initial_weights(config.architecture, 0), config.architecture, config.personal, "")
    batch, products = config.pretraining.batch_size, []
    for outputs, inputs in (array.shape for array in model.weights.values() if array.ndim == 2):
        x, w, g = (
            torch.randn(batch, inputs),
            torch.randn(outputs, inputs),
            torch.randn(batch, outputs),
        )
        products += [(x, w.T), (g.T, x)] + [(g, w)] * bool(products)  # the input needs no gradient
    work = STEPS * sum(2 * a.numel() * b.shape[1] for a, b in products) / 1e9

    start = time.process_time()
    for a, b in products * STEPS:
        a @ b
    bare = time.process_time() - start

    beats = Examples(rng.standard_normal((50_000, 304), np.float32), rng.integers(0, 5, 50_000))
    start = time.process_time()
    train(model, beats, beats[np.arange(0)], config.pretraining, rng)
    whole = time.process_time() - start
    print(
        f"GFLOP/s: products {work / bare:.0f}, training {work / whole:.0f}, or {bare / whole:.0%}."
    )


if __name__ == "__main__":
    main()
