"""The control-flow cases written for JAX. Each function takes its case's inputs and returns its outputs."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

Arrays = Sequence[Array]

jax.config.update("jax_enable_x64", True)


def collatz(n: Array) -> Arrays:
    """Counts the Collatz steps of 1..n."""

    def step(state: Arrays) -> Arrays:
        value, steps = state
        return lax.cond(value % 2 == 0, lambda v: v // 2, lambda v: 3 * v + 1, value), steps + 1

    def walk(i: Array, steps: Array) -> Array:
        return lax.while_loop(lambda state: state[0] > 1, step, (i + 1, steps))[1]

    return [lax.fori_loop(0, n, walk, jnp.int64(0))]


def rnn_scan(xs: Array, h0: Array, w: Array, u: Array, b: Array) -> Arrays:
    """Scans a recurrent cell over time."""

    def cell(h: Array, x: Array) -> Arrays:
        h = jnp.tanh(x @ w + h @ u + b)
        return h, h

    return list(lax.scan(cell, h0, xs))


def conjugate_gradient(a: Array, b: Array) -> Arrays:
    """Solves a x = b."""

    def step(state: Arrays) -> Arrays:
        x, r, p, rr, i = state
        ap = a @ p
        alpha = rr / (p @ ap)
        r = r - alpha * ap
        rr2 = (r * r).sum()
        return x + alpha * p, r, r + rr2 / rr * p, rr2, i + 1

    start = (b - b, b, b, (b * b).sum(), 0)
    return [lax.while_loop(lambda s: (s[3] > 1e-18) & (s[4] < 5000), step, start)[0]]


def mandelbrot(cr: Array, ci: Array) -> Arrays:
    """Counts the steps before each point escapes, up to 30."""

    def step(_: Array, state: Arrays) -> Arrays:
        zr, zi, n = state
        inside = zr * zr + zi * zi < 4
        return (
            jnp.where(inside, zr * zr - zi * zi + cr, zr),
            jnp.where(inside, zr * zi * 2 + ci, zi),
            jnp.where(inside, n + 1, n),
        )

    return [lax.fori_loop(0, 30, step, (cr - cr,) * 3)[2]]


def kmeans(points: Array, start: Array) -> Arrays:
    """Moves the centres for ten rounds."""

    def step(_: Array, centres: Array) -> Array:
        nearest = ((points[:, None] - centres) ** 2).sum(2).argmin(1)
        member = (nearest[:, None] == jnp.arange(len(start))).astype("f4").T
        return member @ points / member.sum(1, keepdims=True)

    return [lax.fori_loop(0, 10, step, start)]


def overlap_add(signal: Array, window: Array) -> Arrays:
    """Damps the quiet frames of a signal, and adds the frames up again."""
    width, hop = len(window), len(window) // 2

    def step(i: Array, total: Array) -> Array:
        frame = lax.dynamic_slice(signal, [i * hop], [width]) * window
        power = (frame * frame).mean()
        added = lax.dynamic_slice(total, [i * hop], [width]) + frame * (power / (power + 0.1))
        return lax.dynamic_update_slice(total, added, [i * hop])

    return [lax.fori_loop(0, (len(signal) - width) // hop + 1, step, jnp.zeros_like(signal))]


def viterbi(symbols: Array, prior: Array, transition: Array, emission: Array) -> Arrays:
    """Finds the likeliest states of a hidden Markov model, and their log probability."""

    def forward(score: Array, symbol: Array) -> Arrays:
        routes = score[:, None] + transition
        return routes.max(0) + emission[symbol], routes.argmax(0)

    def backward(state: Array, origins: Array) -> Arrays:
        return origins[state], state

    scores, pointers = lax.scan(forward, prior, symbols)
    return lax.scan(backward, scores.argmax(), pointers, reverse=True)[1], scores.max()


def greedy_decode(
    first: Array,
    keys: Array,
    values: Array,
    embedding: Array,
    positions: Array,
    wq: Array,
    wk: Array,
    wv: Array,
    head: Array,
) -> Arrays:
    """Decodes a token for each position. Shapes cannot grow in XLA, so the caches are padded and masked."""
    past, steps = len(keys), len(positions)

    def step(state: Arrays, i: Array) -> tuple[Arrays, Array]:
        token, ks, vs = state
        x = embedding[token] + positions[i]
        ks = lax.dynamic_update_slice(ks, x @ wk, [past + i, 0])
        vs = lax.dynamic_update_slice(vs, x @ wv, [past + i, 0])
        scores = jnp.where(jnp.arange(past + steps) <= past + i, x @ wq @ ks.T * 0.125, -jnp.inf)
        token = ((x + jax.nn.softmax(scores) @ vs) @ head).argmax(1)
        return (token, ks, vs), token

    room = ((0, steps), (0, 0))
    state, tokens = lax.scan(step, (first, jnp.pad(keys, room), jnp.pad(values, room)), jnp.arange(steps))
    return tokens, state[1]
