"""Write the control-flow cases: loops.py CASES writes CASES/NAME/{model.onnx, inputs/*.npy}."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

Feed = dict[str, NDArray[Any]]

RNG = np.random.default_rng(0)
HEADER = '<ir_version: 9, opset_import: ["" : 19]>\n'

# Nested loops and a branch over scalars: total Collatz steps for 1..n.
COLLATZ = """
g (int64 n) => (int64 total)
    <int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 three = {3}, bool yes = {1}> {
  total = Loop (n, yes, zero) <body = outer (int64 i, bool c, int64 sum) => (bool c2, int64 sum2) {
    c2 = Identity (c)
    start = Add (i, one)
    go = Greater (start, one)
    last, sum2 = Loop ("", go, start, sum) <body = inner (int64 j, bool d, int64 v, int64 s)
        => (bool d2, int64 v2, int64 s2) {
      rest = Mod (v, two)
      even = Equal (rest, zero)
      v2 = If (even) <then_branch = halve () => (int64 h) { h = Div (v, two) },
                      else_branch = triple () => (int64 t) { m = Mul (v, three) t = Add (m, one) }>
      s2 = Add (s, one)
      d2 = Greater (v2, one)
    }>
  }>
}"""

# A recurrent cell scanned over time, with a stacked output.
RNN_SCAN = """
g (float[T,1,32] xs, float[1,64] h0, float[32,64] w, float[64,64] u, float[64] b)
    => (float[1,64] h, float[T,1,64] hs) {
  h, hs = Scan (h0, xs) <num_scan_inputs = 1, body = cell (float[1,64] prev, float[1,32] x)
      => (float[1,64] next, float[1,64] out) {
    a = MatMul (x, w)
    r = MatMul (prev, u)
    s = Add (a, r)
    z = Add (s, b)
    next = Tanh (z)
    out = Identity (next)
  }>
}"""

# A while loop that stops on the data: conjugate gradients.
CONJUGATE_GRADIENT = """
g (double[N,N] a, double[N] b) => (double[N] x)
    <int64 most = {5000}, bool yes = {1}, double tol = {1e-18}> {
  x0 = Sub (b, b)
  rr0 = ReduceSumSquare <keepdims = 0> (b)
  x, r_end, p_end, rr_end = Loop (most, yes, x0, b, b, rr0)
      <body = step (int64 i, bool c, double[N] xk, double[N] r, double[N] p, double rr)
      => (bool c2, double[N] x2, double[N] r2, double[N] p2, double rr2) {
    ap = MatMul (a, p)
    pap = MatMul (p, ap)
    alpha = Div (rr, pap)
    dx = Mul (alpha, p)
    x2 = Add (xk, dx)
    dr = Mul (alpha, ap)
    r2 = Sub (r, dr)
    rr2 = ReduceSumSquare <keepdims = 0> (r2)
    beta = Div (rr2, rr)
    bp = Mul (beta, p)
    p2 = Add (r2, bp)
    c2 = Greater (rr2, tol)
  }>
}"""

# A loop around an element-wise chain on large arrays.
MANDELBROT = """
g (double[H,W] cr, double[H,W] ci) => (double[H,W] count)
    <int64 steps = {30}, bool yes = {1}, double four = {4}, double two = {2}, double one = {1}> {
  zero = Sub (cr, cr)
  zr_end, zi_end, count = Loop (steps, yes, zero, zero, zero)
      <body = step (int64 i, bool c, double[H,W] zr, double[H,W] zi, double[H,W] n)
      => (bool c2, double[H,W] zr2, double[H,W] zi2, double[H,W] n2) {
    c2 = Identity (c)
    rr = Mul (zr, zr)
    ii = Mul (zi, zi)
    norm = Add (rr, ii)
    inside = Less (norm, four)
    diff = Sub (rr, ii)
    re = Add (diff, cr)
    ri = Mul (zr, zi)
    twice = Mul (ri, two)
    im = Add (twice, ci)
    zr2 = Where (inside, re, zr)
    zi2 = Where (inside, im, zi)
    more = Add (n, one)
    n2 = Where (inside, more, n)
  }>
}"""

# Broadcast, reduce and scatter in a loop: ten rounds of k-means.
KMEANS = """
g (float[N,D] points, float[K,D] start) => (float[K,D] centres)
    <int64 rounds = {10}, bool yes = {1}, int64[1] ax0 = {0}, int64[1] ax1 = {1},
     int64[1] ax2 = {2}, int64 zero = {0}, int64 one = {1}> {
  wide = Unsqueeze (points, ax1)
  dims = Shape (start)
  k = Gather (dims, zero)
  ids = Range (zero, k, one)
  centres = Loop (rounds, yes, start) <body = step (int64 i, bool c, float[K,D] now)
      => (bool c2, float[K,D] next) {
    c2 = Identity (c)
    d = Sub (wide, now)
    dd = Mul (d, d)
    dist = ReduceSum <keepdims = 0> (dd, ax2)
    nearest = ArgMin <axis = 1, keepdims = 1> (dist)
    hit = Equal (nearest, ids)
    member = Cast <to = 1> (hit)
    member_t = Transpose (member)
    sums = MatMul (member_t, points)
    sizes = ReduceSum <keepdims = 1> (member_t, ax1)
    next = Div (sums, sizes)
  }>
}"""

# Slices that move with the counter, written back into a carried array: a noise gate on overlapping frames.
OVERLAP_ADD = """
g (float[S] signal, float[W] window) => (float[S] cleaned)
    <bool yes = {1}, int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] ax0 = {0},
     int64[1] ax1 = {1}, float noise = {0.1}> {
  length = Size (signal)
  width = Size (window)
  hop = Div (width, two)
  room = Sub (length, width)
  hops = Div (room, hop)
  frames = Add (hops, one)
  dims = Shape (signal)
  silence = ConstantOfShape (dims)
  cleaned = Loop (frames, yes, silence) <body = step (int64 i, bool c, float[S] total)
      => (bool c2, float[S] total2) {
    c2 = Identity (c)
    begin = Mul (i, hop)
    end = Add (begin, width)
    begins = Unsqueeze (begin, ax0)
    ends = Unsqueeze (end, ax0)
    samples = Slice (signal, begins, ends)
    frame = Mul (samples, window)
    squares = Mul (frame, frame)
    power = ReduceMean <keepdims = 0> (squares)
    noisy = Add (power, noise)
    gain = Div (power, noisy)
    damped = Mul (frame, gain)
    before = Slice (total, begins, ends)
    added = Add (before, damped)
    places = Range (begin, end, one)
    indices = Unsqueeze (places, ax1)
    total2 = ScatterND (total, indices, added)
  }>
}"""

# Gathers: Viterbi decoding, which looks up a row for each symbol and then chases its pointers back.
VITERBI = """
g (int64[T] symbols, float[K] prior, float[K,K] transition, float[V,K] emission)
    => (int64[T] path, float best)
    <bool yes = {1}, int64 one = {1}, int64[1] ax0 = {0}, int64[1] ax1 = {1}, int64[1] back = {-1},
     int64[1] front = {-9223372036854775807}> {
  length = Size (symbols)
  scores, pointers = Loop (length, yes, prior) <body = forward (int64 i, bool c, float[K] score)
      => (bool c2, float[K] score2, int64[K] origins) {
    c2 = Identity (c)
    symbol = Gather (symbols, i)
    seen = Gather (emission, symbol)
    column = Unsqueeze (score, ax1)
    routes = Add (column, transition)
    origins = ArgMax <axis = 0, keepdims = 0> (routes)
    reached = ReduceMax <keepdims = 0> (routes, ax0)
    score2 = Add (reached, seen)
  }>
  best = ReduceMax <keepdims = 0> (scores)
  winner = ArgMax <keepdims = 0> (scores)
  last = Sub (length, one)
  origin, reversed = Loop (length, yes, winner) <body = backward (int64 j, bool d, int64 state)
      => (bool d2, int64 previous, int64 visited) {
    d2 = Identity (d)
    t = Sub (last, j)
    row = Gather (pointers, t)
    previous = Gather (row, state)
    visited = Identity (state)
  }>
  path = Slice (reversed, back, front, ax0, back)
}"""

# Carried values that grow: greedy decoding with one attention head, whose caches gain a row in each cycle.
GREEDY_DECODE = """
g (int64[1] first, float[P,64] keys, float[P,64] values, float[V,64] embedding, float[T,64] positions,
   float[64,64] wq, float[64,64] wk, float[64,64] wv, float[64,V] head)
    => (int64[T,1] tokens, float[L,64] all_keys) <bool yes = {1}, int64 zero = {0}, float scale = {0.125}> {
  dims = Shape (positions)
  steps = Gather (dims, zero)
  last, all_keys, all_values, tokens = Loop (steps, yes, first, keys, values)
      <body = step (int64 i, bool c, int64[1] token, float[?,64] ks, float[?,64] vs)
      => (bool c2, int64[1] token2, float[?,64] ks2, float[?,64] vs2, int64[1] out) {
    c2 = Identity (c)
    word = Gather (embedding, token)
    place = Gather (positions, i)
    x = Add (word, place)
    q = MatMul (x, wq)
    k = MatMul (x, wk)
    v = MatMul (x, wv)
    ks2 = Concat <axis = 0> (ks, k)
    vs2 = Concat <axis = 0> (vs, v)
    kt = Transpose (ks2)
    dots = MatMul (q, kt)
    scores = Mul (dots, scale)
    weights = Softmax (scores)
    context = MatMul (weights, vs2)
    h = Add (x, context)
    logits = MatMul (h, head)
    token2 = ArgMax <axis = 1, keepdims = 0> (logits)
    out = Identity (token2)
  }>
}"""


def normal(*shape: int, scale: float = 1.0) -> NDArray[np.float32]:
    """Returns normal samples."""
    return (RNG.standard_normal(shape) * scale).astype(np.float32)


def recurrence(steps: int) -> Feed:
    """Returns a sequence, and the state and the weights of a cell with 64 units."""
    return {
        "xs": normal(steps, 1, 32),
        "h0": normal(1, 64),
        "w": normal(32, 64, scale=0.1),
        "u": normal(64, 64, scale=0.08),
        "b": normal(64, scale=0.1),
    }


def laplacian(n: int) -> Feed:
    """Returns a linear system whose matrix is a slightly shifted second difference."""
    return {"a": 2.001 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1), "b": RNG.standard_normal(n)}


def plane(n: int) -> Feed:
    """Returns a square grid over the Mandelbrot set."""
    re, im = np.meshgrid(np.linspace(-2, 0.6, n), np.linspace(-1.3, 1.3, n))
    return {"cr": re, "ci": im}


def blobs(n: int, d: int, k: int) -> Feed:
    """Returns n points in k clusters, and a guess at their centres."""
    centres = normal(k, d, scale=4)
    points = centres[RNG.integers(0, k, n)] + normal(n, d)
    return {"points": points, "start": centres + normal(k, d, scale=0.5)}


def recording(length: int, width: int) -> Feed:
    """Returns noise that swells and fades, and a Hann window."""
    swell = np.sin(np.linspace(0, 20, length)).astype(np.float32)
    return {"signal": normal(length) * swell, "window": np.hanning(width + 1)[:-1].astype(np.float32)}


def log_probabilities(*shape: int) -> NDArray[np.float32]:
    """Returns distributions along the last axis, in multiples of 1/256 so that sums and ties are exact."""
    logs = np.log(RNG.dirichlet(np.ones(shape[-1]), shape[:-1]))
    return np.asarray(np.round(logs * 256) / 256, np.float32)


def markov_model(length: int, states: int, alphabet: int) -> Feed:
    """Returns a text and a hidden Markov model."""
    return {
        "symbols": RNG.integers(0, alphabet, length),
        "prior": log_probabilities(states),
        "transition": log_probabilities(states, states),
        "emission": log_probabilities(states, alphabet).T.copy(),
    }


def decoder(prompt: int, steps: int, vocabulary: int) -> Feed:
    """Returns the caches after a prompt, and the weights of a decoder that is 64 wide."""
    return {
        "first": np.array([1]),
        "keys": normal(prompt, 64),
        "values": normal(prompt, 64),
        "embedding": normal(vocabulary, 64),
        "positions": normal(steps, 64),
        **{name: normal(64, 64, scale=0.125) for name in ("wq", "wk", "wv")},
        "head": normal(64, vocabulary, scale=0.125),
    }


# The inputs come from one generator in this order, so a new case goes last.
CASES: dict[str, tuple[str, Callable[[], Feed]]] = {
    "collatz": (COLLATZ, lambda: {"n": np.array(500)}),
    "rnn_scan": (RNN_SCAN, lambda: recurrence(2000)),
    "conjugate_gradient": (CONJUGATE_GRADIENT, lambda: laplacian(128)),
    "mandelbrot": (MANDELBROT, lambda: plane(512)),
    "kmeans": (KMEANS, lambda: blobs(20000, 16, 8)),
    "overlap_add": (OVERLAP_ADD, lambda: recording(32768, 128)),
    "viterbi": (VITERBI, lambda: markov_model(1000, 16, 32)),
    "greedy_decode": (GREEDY_DECODE, lambda: decoder(16, 240, 256)),
}


def write(root: Path) -> None:
    """Writes a folder for each case, with a file named `loop` that tells race.py its kind."""
    for name, (text, inputs) in CASES.items():
        model = onnx.parser.parse_model(HEADER + text)
        onnx.checker.check_model(model, full_check=True)
        case = root / name
        (case / "inputs").mkdir(parents=True, exist_ok=True)
        onnx.save(model, case / "model.onnx")
        (case / "loop").touch()
        for key, value in inputs().items():
            np.save(case / "inputs" / f"{key}.npy", value)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
