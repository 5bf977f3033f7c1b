"""Models in plain JAX. Each gives a function of ``(parameters, batch)``, and those arguments."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Program = tuple[Callable[..., Any], Any, np.ndarray]


def _weights(*shapes: tuple[int, ...], seed: int = 0) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [rng.normal(0, np.prod(x[:-1]) ** -0.5, x).astype(np.float32) for x in shapes]


def _batch(*shape: int) -> np.ndarray:
    return np.random.default_rng(1).standard_normal(shape, np.float32)


def transformer(batch: int = 4, length: int = 128, width: int = 384, layers: int = 4) -> Program:
    def norm(x: Any, gain: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * gain

    def model(parameters: Any, x: Any) -> Any:
        for first, second, query, key, value, out, up, down in parameters:
            h = norm(x, first)
            q, k, v = ((h @ w).reshape(*x.shape[:2], 6, -1) for w in (query, key, value))
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / np.sqrt(width // 6)
            weights = jax.nn.softmax(jnp.where(jnp.tri(length, dtype=bool), scores, -1e9))
            x += jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape) @ out
            x += jax.nn.gelu(norm(x, second) @ up) @ down
        return x

    shapes = [(width,)] * 2 + [(width, width)] * 4 + [(width, 4 * width), (4 * width, width)]
    return model, [_weights(*shapes, seed=n) for n in range(layers)], _batch(batch, length, width)


def conv_net(batch: int = 8, side: int = 64, width: int = 32) -> Program:
    def conv(x: Any, filters: Any, stride: int = 1) -> Any:
        layouts = "NHWC", "HWIO", "NHWC"
        return lax.conv_general_dilated(x, filters, (stride,) * 2, "SAME", None, None, layouts)

    def model(parameters: Any, x: Any) -> Any:
        stem, first, second, down, last, head = parameters
        x = jax.nn.relu(conv(x, stem))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
        x = jax.nn.relu(x + conv(jax.nn.relu(conv(x, first)), second))
        x = jax.nn.relu(conv(jax.nn.relu(conv(x, down, 2)), last))
        return x.mean((1, 2)) @ head

    channels = (3, width), (width, width), (width, width), (width, 4 * width), (4 * width,) * 2
    shapes = [(3, 3, *pair) for pair in channels]
    return model, _weights(*shapes, (4 * width, 10)), _batch(batch, side, side, 3)


def lstm(batch: int = 16, length: int = 64, width: int = 256) -> Program:
    def model(parameters: Any, x: Any) -> Any:
        def step(state: Any, row: Any) -> Any:
            gates = row @ parameters[0] + state[0] @ parameters[1] + parameters[2]
            keep, write, show, new = jnp.split(gates, 4, -1)
            cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(write) * jnp.tanh(new)
            hidden = jax.nn.sigmoid(show) * jnp.tanh(cell)
            return (hidden, cell), hidden

        return lax.scan(step, (jnp.zeros_like(x[:, 0]),) * 2, x.swapaxes(0, 1))[1]

    shapes = (width, 4 * width), (width, 4 * width), (4 * width,)
    return model, _weights(*shapes), _batch(batch, length, width)


def with_gradient(program: Program) -> Program:
    model, *arguments = program
    return jax.value_and_grad(lambda *given: jnp.mean(model(*given) ** 2)), *arguments


MODELS: dict[str, Callable[..., Program]] = {
    "transformer": transformer,
    "conv-net": conv_net,
    "lstm": lstm,
}
