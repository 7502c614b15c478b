"""Draws what ONNX Runtime's quantisers and its optimiser write."""

from dataclasses import replace
from typing import Any

import numpy as np

from onnx_draw import Array, Case, Draw, Family
from onnx_sequences import microsoft


def bitsandbytes(d: Draw) -> Case:
    """Draws a MatMulBnb4."""
    (m, k, n), block = d.sizes(3, 1, 20), d.choice([16, 32, 64])
    inputs: list[Array | None] = [
        d.array([m, k]),
        d.array([(n * k + 1) // 2], "uint8"),
        d.array([-(-n * k // block)]),
    ]
    attributes = {"K": k, "N": n, "block_size": block, "quant_type": d.randint(0, 1)}
    return replace(microsoft("MatMulBnb4", inputs, attributes), constant=[1, 2])


def coded_rows(d: Draw) -> Case:
    """Draws a GatherBlockQuantized on bytes that hold one code or several."""
    (rows, blocks), bits = d.sizes(2, 1, 5), d.choice([2, 4, 8])
    inputs = [
        d.array([rows, blocks * 2 * bits], "uint8"),
        d.numpy.integers(-rows, rows, d.sizes(d.randint(1, 2), 1, 3)),
        d.array([rows, blocks]),
        d.array([rows, -(-blocks * bits // 8)], "uint8") if d.chance() else None,
    ]
    return replace(
        microsoft("GatherBlockQuantized", inputs, {"bits": bits, "block_size": 16}), constant=[0, 2, 3]
    )


def quantized_lstm(d: Draw) -> Case:
    """Draws a DynamicQuantizeLSTM. It has one step, since a code that rounds otherwise would spread."""
    (batch, width, hidden), ways = d.sizes(3, 1, 6), d.randint(1, 2)
    each = [ways, 4 * hidden] if d.chance() else [ways]
    codes = [d.array([ways, rows, 4 * hidden], "int8") // 2 for rows in (width, hidden)]
    states = [d.array([ways, batch, hidden]) for _ in range(2)]
    inputs = [d.array([1, batch, width]), *codes, d.array([ways, 8 * hidden]), None, *states, None]
    for _ in codes:
        inputs += [np.abs(d.array(each)) / 64, np.zeros(each, np.int8)]
    attributes = {"hidden_size": hidden, "direction": "forward" if ways == 1 else "bidirectional"}
    return microsoft("DynamicQuantizeLSTM", inputs, attributes, 3)


def fused_conv(d: Draw) -> Case:
    """Draws a FusedConv."""
    channels, filters = d.sizes(2, 1, 4)
    parameters = {
        "Relu": None,
        "Sigmoid": None,
        "LeakyRelu": [0.3],
        "Clip": [0.0, 2.0],
        "HardSigmoid": [0.3, 0.4],
    }
    name = d.choice(list(parameters))
    attributes: dict[str, Any] = {"activation": name, "activation_params": parameters[name]}
    inputs = [d.array([1, channels, 5, 6]), d.array([filters, channels, 3, 3]), d.array([filters])]
    return microsoft("FusedConv", [*inputs, d.array([1, filters, 3, 4]) if d.chance() else None], attributes)


FAMILIES: dict[Family, int] = {bitsandbytes: 20, coded_rows: 20, quantized_lstm: 20, fused_conv: 20}
