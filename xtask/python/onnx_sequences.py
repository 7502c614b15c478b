"""Random nodes of the recurrent and transformer families, ONNX Runtime's own included."""

from dataclasses import replace
from typing import Any

import numpy as np

from onnx_draw import Array, Case, Draw, Family, integers

OWN = "it is ONNX Runtime's own"
# Each with the parameters that it takes.
ACTIVATIONS = {
    "Affine": ["alpha", "beta"],
    "Elu": ["alpha"],
    "HardSigmoid": ["alpha", "beta"],
    "LeakyRelu": ["alpha"],
    "Relu": [],
    "ScaledTanh": ["alpha", "beta"],
    "Sigmoid": [],
    "Softplus": [],
    "Softsign": [],
    "Tanh": [],
}


def maybe(d: Draw, value: Any) -> Any:  # noqa: ANN401
    """Returns the value or None."""
    return value if d.chance() else None


def microsoft(op: str, inputs: list[Array | None], attributes: dict[str, Any], outputs: int = 1) -> Case:
    """Returns a node of ONNX Runtime's domain."""
    return Case(f"com.microsoft.{op}", 1, inputs, attributes, outputs, dispute=OWN)


def recurrent(d: Draw) -> Case:
    """Draws an RNN, a GRU or an LSTM."""
    op, gates, functions = d.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction, ways = d.choice([("forward", 1), ("reverse", 1), ("bidirectional", 2)])
    steps, batch, width, hidden = d.sizes(4, 1, 5)
    shapes = [[ways, gates * hidden, width], [ways, gates * hidden, hidden], [ways, 2 * gates * hidden]]
    w, r, b = (d.array(shape) / 3 for shape in shapes)
    lengths = np.array(d.sizes(batch, 1, steps), np.int32)
    states = [maybe(d, d.array([ways, batch, hidden])) for _ in range(2 if op == "LSTM" else 1)]
    inputs = [d.array([steps, batch, width]), w, r, maybe(d, b), maybe(d, lengths), *states]
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": hidden, "clip": maybe(d, 0.8)}
    if op == "LSTM":
        inputs.append(maybe(d, d.array([ways, 3 * hidden]) / 3))
        attributes["input_forget"] = d.randint(0, 1)
    if op == "GRU":
        attributes["linear_before_reset"] = d.randint(0, 1)
    if d.chance():
        # ONNX Runtime's RNN gives each direction a parameter, whether its function takes one or not.
        names = [name for name, taken in ACTIVATIONS.items() if op != "RNN" or len(taken) == 2]
        attributes["activations"] = chosen = d.choices(names, k=ways * functions)
        for parameter in ("alpha", "beta"):
            values = [d.uniform(0.2, 0.7) for name in chosen if parameter in ACTIVATIONS[name]]
            attributes[f"activation_{parameter}"] = values or None
    dispute = "the reference ignores lengths, activations and clip"
    return Case(op, d.opset(7, 14, 22), inputs, attributes, 1 + len(states), dispute=dispute)


def attention(d: Draw) -> Case:
    """Draws an Attention, at times with more queries than the kernel takes at once."""
    opset, dtype = d.randint(23, 25), d.choice(["float32"] * 3 + ["float64"])
    (batch, shared, group), (depth, width) = d.sizes(3, 1, 3), d.sizes(2, 1, 20)
    (rows, count), past = d.sizes(2, 1, d.choice([5, 110])), maybe(d, d.randint(0, 40))
    shapes = [[shared * group, rows, depth], [shared, count, depth], [shared, count, width]]
    inputs: list[Any] = [d.array([batch, *shape], dtype) for shape in shapes]
    attributes: dict[str, Any] = {"is_causal": d.randint(0, 1), "scale": maybe(d, 0.3)}
    if d.chance():
        inputs = [x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for x in inputs]
        attributes |= {"q_num_heads": shared * group, "kv_num_heads": shared}
    total = count + (past or 0)
    leading = [d.choice([1, size]) for size in (batch, shared * group)][d.randint(0, 2) :]
    mask = d.array([*leading, rows, d.choice([total, total if opset < 24 else d.randint(1, total)])], dtype)
    inputs.append(d.choice([None, mask, mask > -0.5]))
    inputs += [
        None if past is None else d.array([batch, shared, past, size], dtype) for size in (depth, width)
    ]
    if opset >= 24 and past is None:
        inputs.append(maybe(d, integers(d.sizes(batch, 0, count))))
    if opset >= 25:
        attributes |= {f"{side}_window_size": maybe(d, d.randint(0, 30)) for side in ("left", "right")}
    attributes |= {"softcap": d.choice([None, None, 1.5]), "qk_matmul_output_mode": d.randint(1, 3)}
    return Case("Attention", opset, inputs, attributes, d.choice([1, 3, 4]))


def padding_mask(d: Draw, batch: int, rows: int, total: int, *, starts: bool) -> Array | None:
    """Returns a mask in one of the forms of ONNX Runtime, in which every query sees the first key."""
    ends = d.sizes(batch, 1, total)
    full = (d.array([batch, rows, total]) > 0) | (np.arange(total) == 0)
    forms = [ends, full, full[:, 0]] + [ends + [0] * batch] * starts
    return maybe(d, np.array(d.choice(forms), np.int32))  # type: ignore[no-any-return]


def packed_attention(d: Draw) -> Case:
    """Draws ONNX Runtime's Attention."""
    (batch, heads, rows, width, depth), past = d.sizes(5, 1, 6), maybe(d, d.randint(1, 5))
    sizes = [heads * depth] * 2 + [heads * (depth if past else d.randint(1, 6))]
    total = rows + (past or 0)
    inputs: list[Any] = [
        d.array([batch, rows, width]),
        d.array([width, sum(sizes)]) / 2,
        d.array([sum(sizes)]),
    ]
    inputs += [
        padding_mask(d, batch, rows, total, starts=True),
        past and d.array([2, batch, heads, past, depth]),
    ]
    inputs.append(None if past else maybe(d, d.array([d.choice([1, batch]), heads, rows, total])))
    attributes = {"num_heads": heads, "unidirectional": d.randint(0, 1), "scale": maybe(d, 0.3)}
    attributes |= {
        "qkv_hidden_sizes": None if sizes[0] == sizes[2] else sizes,
        "mask_filter_value": maybe(d, -1e6),
    }
    return microsoft("Attention", inputs, attributes, 2 if past else 1)


def multi_head_attention(d: Draw) -> Case:
    """Draws a MultiHeadAttention of a sequence with itself, or with another that may come from a cache."""
    (batch, heads, rows, depth), causal = d.sizes(4, 1, 6), d.chance()
    count, past = rows if causal else d.randint(1, 9), maybe(d, d.randint(1, 5))
    cached, total = not causal and not past and d.chance(), count + (past or 0)
    pair = [
        d.array([batch, heads, count, depth] if cached else [batch, count, heads * depth]) for _ in range(2)
    ]
    inputs = [d.array([batch, rows, heads * depth]), *pair, maybe(d, d.array([3 * heads * depth]))]
    inputs += [padding_mask(d, batch, rows, total, starts=False), maybe(d, d.array([1, heads, rows, total]))]
    inputs += [past and d.array([batch, heads, past, depth]) for _ in range(2)]
    attributes = {"num_heads": heads, "unidirectional": int(causal), "scale": maybe(d, 0.3)}
    return microsoft("MultiHeadAttention", inputs, attributes, 3 if past else 1)


def group_query_attention(d: Draw) -> Case:
    """Draws a GroupQueryAttention for a first prompt, a later one, or the next token of each sequence."""
    (batch, shared, group), depth = d.sizes(3, 1, 3), 16
    rows, past, batch = d.choice(
        [(d.randint(1, 60), 0, batch), (d.randint(2, 9), d.randint(1, 9), 1), (1, 9, batch)]
    )
    total = rows + past
    lengths = np.array([total, *d.sizes(batch - 1, 1 if past else total, total)], np.int32)
    inputs: list[Any] = [d.array([batch, rows, heads * depth]) for heads in (shared * group, shared, shared)]
    if d.chance():
        inputs = [np.concatenate(inputs, 2), None, None]
    # What lies beyond a sequence in the cache is unspecified, so it is zero here.
    used = np.arange(past)[:, None] < (lengths - rows)[:, None, None, None]
    inputs += [d.array([batch, shared, past, depth]) * used for _ in range(2)]
    rotary = d.chance()
    inputs += [lengths - 1, np.array(total, np.int32)]
    inputs += [d.array([total + 2, depth // 2]) if rotary else None for _ in range(2)]
    inputs += [
        None,
        maybe(d, d.array([batch, 1, rows, total])),
        d.choice([None, None, d.array([shared * group])]),
    ]
    attributes = {
        "num_heads": shared * group,
        "kv_num_heads": shared,
        "do_rotary": int(rotary),
        "rotary_interleaved": d.randint(0, 1),
        "local_window_size": maybe(d, d.randint(1, 20)),
        "scale": maybe(d, 0.2),
        "softcap": d.choice([None, None, 1.5]),
        "smooth_softmax": d.choice([None, None, 1]),
    }
    return microsoft("GroupQueryAttention", inputs, attributes, 3)


def rotary_embedding(d: Draw) -> Case:
    """Draws ONNX Runtime's RotaryEmbedding."""
    (batch, heads, rows, pairs), spare = d.sizes(4, 1, 4), d.choice([0, 4])
    depth = 2 * pairs + spare
    x = d.array(d.choice([[batch, rows, heads * depth], [batch, heads, rows, depth]]))
    ids = d.choice([integers([d.randint(0, 5)]), integers(d.sizes(batch * rows, 0, 9)).reshape(batch, rows)])
    attributes = {"num_heads": heads, "rotary_embedding_dim": 2 * pairs} if spare or d.chance() else {}
    attributes["interleaved"] = d.randint(0, 1)
    return microsoft("RotaryEmbedding", [x, ids, d.array([10, pairs]), d.array([10, pairs])], attributes)


def fused_norm(d: Draw) -> Case:
    """Draws one of ONNX Runtime's layer normalisations."""
    (batch, rows), width, attributes = d.sizes(2, 1, 4), d.randint(3, 20), {"epsilon": maybe(d, 0.01)}
    x, skip, (gamma, beta, bias) = *d.array([2, batch, rows, width]), d.array([3, width])
    ids, segments, places = (d.numpy.integers(0, 4, (batch, rows), np.int32) for _ in range(3))
    words, positions, kinds = d.array([3, 4, width])
    mask = (np.arange(rows) < integers(d.sizes(batch, 1, rows))[:, None]).astype(np.int32)
    embedded = [ids, segments, words, positions, kinds, gamma, beta, maybe(d, mask), maybe(d, places)]
    outputs = d.choice([1, 4])
    return d.choice(
        [
            microsoft(
                "SkipLayerNormalization",
                [x, skip, gamma, maybe(d, beta), maybe(d, bias)],
                attributes,
                outputs,
            ),
            microsoft(
                "SkipSimplifiedLayerNormalization", [x, skip, gamma, maybe(d, bias)], attributes, outputs
            ),
            microsoft("EmbedLayerNormalization", embedded, attributes, d.randint(2, 3)),
            Case("SimplifiedLayerNormalization", 17, [x, gamma], attributes, d.randint(1, 2), dispute=OWN),
        ]
    )


def fused_activation(d: Draw) -> Case:
    """Draws one of ONNX Runtime's forms of GELU."""
    x = d.array(d.sizes(d.randint(1, 3), 1, 9))
    bias = d.array(x.shape[-1:])
    return d.choice(
        [
            microsoft("Gelu", [x], {}),
            microsoft("BiasGelu", [x, bias], {}),
            microsoft("FastGelu", [x, maybe(d, bias)], {}),
            microsoft("QuickGelu", [x], {"alpha": maybe(d, 1.0)}),
        ]
    )


def fused_product(d: Draw) -> Case:
    """Draws a FusedMatMul or a FusedGemm."""
    (m, k, n), batch = d.sizes(3, 1, 6), d.sizes(d.randint(0, 2), 1, 3)
    inputs: list[Array | None] = []
    attributes: dict[str, Any] = {"alpha": maybe(d, 0.4)}
    for side, shape in (("A", [m, k]), ("B", [k, n])):
        attributes |= {f"trans{side}": d.randint(0, 1), f"transBatch{side}": maybe(d, 1) if batch else None}
        rows, columns = shape[:: -1 if attributes[f"trans{side}"] else 1]
        inputs.append(
            d.array([rows, *batch, columns] if attributes[f"transBatch{side}"] else [*batch, rows, columns])
        )
    case = microsoft("FusedMatMul", inputs, attributes)
    if batch or d.chance(0.3):
        return case
    name = d.choice([name for name in ACTIVATIONS if name != "Affine"])
    attributes |= {"activation": name} | {f"activation_{parameter}": 0.4 for parameter in ACTIVATIONS[name]}
    return replace(case, op="com.microsoft.FusedGemm", inputs=[*inputs, d.array([n])])


FAMILIES: dict[Family, int] = {
    recurrent: 150,
    attention: 100,
    packed_attention: 40,
    multi_head_attention: 50,
    group_query_attention: 60,
    rotary_embedding: 30,
    fused_norm: 40,
    fused_activation: 16,
    fused_product: 40,
}
