"""The usual neural ODE, twice: Adam on the squared error of RK4 rollouts, in torchdiffeq and in diffrax.

Both train a ReLU network with two hidden layers of 64, in float32, on standardised states, with the gradient clipped
and the learning rate on a cosine after a short warm-up. Each yields its field from time to time.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from eqdisc.data.trajectories import Array

Rates = Callable[[Array], Array]
WIDTH, REPORTS = 64, 20
TORCH_STEPS, JAX_STEPS, JAX_BATCH = 1000, 10_000, 64


def _standardised(t: Array, y: Array) -> tuple[Array, Array, Callable[[Rates], Rates]]:
    """The data in standard units, the usual rate of each state in them, and a field's way back to the data's units."""
    centre, spread = y.mean(axis=(0, 1)), y.std(axis=(0, 1))
    y = (y - centre) / spread
    gain = ((y[:, 4:] - y[:, :-4]) / (t[4] - t[0])).std(axis=(0, 1))
    return (
        np.float32(y),
        np.float32(gain),
        lambda f: lambda x: spread * np.asarray(f(np.float32((x - centre) / spread))),
    )


def with_torchdiffeq(t: Array, y: Array, lr: float) -> Iterator[Rates]:
    import torch
    from torch import nn
    from torchdiffeq import odeint

    y, gain, restored = _standardised(t, y)
    data, scale, times = torch.tensor(y).transpose(0, 1), torch.tensor(gain), torch.tensor(t).float()
    torch.manual_seed(0)
    dim = y.shape[2]
    net = nn.Sequential(nn.Linear(dim, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, dim))
    optimizer = torch.optim.Adam(net.parameters(), lr)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda k: min((k + 1) / (0.02 * TORCH_STEPS), (1 + math.cos(math.pi * k / TORCH_STEPS)) / 2)
    )
    for step in range(TORCH_STEPS + 1):
        if step % (TORCH_STEPS // REPORTS) == 0:
            yield restored(lambda x: (scale * net(torch.tensor(x))).detach())
        optimizer.zero_grad()
        (odeint(lambda _, x: scale * net(x), data[0], times, method="rk4") - data).square().mean().backward()
        nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        schedule.step()


def with_diffrax(t: Array, y: Array, lr: float) -> Iterator[Rates]:
    """The first field comes once compilation is over."""
    import diffrax
    import jax
    import jax.numpy as jnp
    import optax

    y, gain, restored = _standardised(t, y)
    data, rng, dim = jnp.asarray(y), np.random.default_rng(0), y.shape[2]
    layers = [
        tuple(jnp.asarray(rng.uniform(-1, 1, shape) / math.sqrt(a), jnp.float32) for shape in ((a, b), b))
        for a, b in pairwise((dim, WIDTH, WIDTH, dim))
    ]
    schedule = optax.warmup_cosine_decay_schedule(0.0, lr, JAX_STEPS // 50, JAX_STEPS)
    optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(schedule))

    def net(_, x, layers):
        for weight, bias in layers[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        return gain * (x @ layers[-1][0] + layers[-1][1])

    def loss(layers, curves):
        solution = diffrax.diffeqsolve(
            diffrax.ODETerm(net), diffrax.Bosh3(), t[0], t[-1], None, curves[:, 0], layers,
            saveat=diffrax.SaveAt(t0=True, steps=True), stepsize_controller=diffrax.StepTo(t), max_steps=len(t) - 1,
            adjoint=diffrax.RecursiveCheckpointAdjoint(len(t)),
        )  # fmt: skip
        return jnp.mean((solution.ys.transpose(1, 0, 2) - curves) ** 2)

    def step(carry, rows):
        layers, state = carry
        updates, state = optimizer.update(jax.grad(loss)(layers, data[rows]), state)
        return (optax.apply_updates(layers, updates), state), None

    carry = layers, optimizer.init(layers)
    batches = jnp.asarray(rng.integers(len(y), size=(REPORTS, JAX_STEPS // REPORTS, JAX_BATCH)))
    stretch = jax.jit(lambda carry, rows: jax.lax.scan(step, carry, rows)[0]).lower(carry, batches[0]).compile()
    yield restored(lambda x: net(0, x, layers))
    for rows in batches:
        carry = jax.block_until_ready(stretch(carry, rows))
        yield restored(lambda x, layers=carry[0]: net(0, x, layers))
