"""Random nodes of the convolution, pooling and resize families."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from onnx_draw import Array, Case, Draw, Family, integers

SAME = ["SAME_UPPER", "SAME_LOWER"]


@dataclass
class Window:
    """A window, and the sizes of an image that holds it."""

    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]
    image: list[int]
    auto_pad: str | None

    @staticmethod
    def draw(d: Draw, rank: int | None = None, *, dilated: bool = True, automatic: bool = True) -> "Window":
        """Draws one whose padding is narrower than its kernel."""
        rank = rank or d.choice([1, 2, 2, 3])
        kernel, strides = d.sizes(rank, 1, 5 - rank + (rank == 3)), d.sizes(rank, 1, d.choice([1, 3, 3]))
        dilations = d.sizes(rank, 1, d.choice([1, 3 if rank < 3 else 2]) if dilated else 1)
        auto_pad = d.choice(["VALID", *SAME]) if automatic and d.chance(0.3) else None
        pads = [0 if auto_pad else d.randrange(size) for size in kernel * 2]
        image = [
            (k - 1) * step + d.randint(1, [20, 6, 3][rank - 1])
            for k, step in zip(kernel, dilations, strict=True)
        ]
        return Window(kernel, strides, dilations, pads, image, auto_pad)

    def spans(self) -> list[int]:
        """Returns how far the window reaches on each axis."""
        return [(size - 1) * step + 1 for size, step in zip(self.kernel, self.dilations, strict=True)]

    def slack(self) -> list[int]:
        """Returns how far the window can move on each axis."""
        rank = len(self.kernel)
        return [
            self.image[i] + self.pads[i] + self.pads[rank + i] - span for i, span in enumerate(self.spans())
        ]

    def places(self) -> list[int]:
        """Returns the sizes of the output, for explicit padding."""
        return [slack // stride + 1 for slack, stride in zip(self.slack(), self.strides, strict=True)]

    def attributes(self) -> dict[str, Any]:
        """Returns those that differ from their defaults."""
        return {
            "kernel_shape": self.kernel,
            "strides": self.strides if max(self.strides) > 1 else None,
            "dilations": self.dilations if max(self.dilations) > 1 else None,
            "pads": self.pads if any(self.pads) else None,
            "auto_pad": self.auto_pad,
        }

    def explicit(self, totals: list[int]) -> "Window":
        """Returns the window with so much padding on each axis, which is shared out as auto_pad asks."""
        halves = [[max(total, 0) // 2 for total in totals], [(max(total, 0) + 1) // 2 for total in totals]]
        before, after = halves if self.auto_pad == "SAME_UPPER" else halves[::-1]
        return replace(self, pads=before + after, auto_pad=None)

    def resolved(self) -> "Window":
        """Returns the window with the padding that the specification gives for auto_pad."""
        if self.auto_pad not in SAME:
            return replace(self, auto_pad=None)
        axes = zip(self.image, self.strides, self.spans(), strict=True)
        return self.explicit([(size - 1) // stride * stride + span - size for size, stride, span in axes])


def floats(d: Draw) -> str:
    """Returns a type of float, mostly float32."""
    return d.choices(["float32", "float64"], [5, 1])[0]


def grouping(d: Draw) -> tuple[int, int, int]:
    """Returns the number of groups, and the channels and filters of each."""
    groups, most = d.choice([(1, 20), (1, 3), (d.randint(2, 3), 4), (d.randint(2, 20), 1)])
    return groups, d.randint(1, most), d.randint(1, most)


def conv(d: Draw) -> Case:
    """Draws a Conv."""
    window, (groups, own, filters), dtype = Window.draw(d), grouping(d), floats(d)
    x = d.array([d.randint(1, 2), groups * own, *window.image], dtype)
    weights, bias = (
        d.array([groups * filters, own, *window.kernel], dtype),
        d.array([groups * filters], dtype),
    )
    attributes = window.attributes() | {"group": groups} | d.choice([{}, {"kernel_shape": None}])
    return Case("Conv", d.opset(7, 11, 22), [x, weights, d.choice([bias, None])], attributes)


def conv_transpose(d: Draw) -> Case:
    """Draws a ConvTranspose."""
    window, (groups, own, filters) = Window.draw(d), grouping(d)
    places, rank = window.resolved().places(), len(window.kernel)
    x = d.array([d.randint(1, 2), groups * own, *places])
    inputs = [
        x,
        d.array([groups * own, filters, *window.kernel]),
        d.choice([d.array([groups * filters]), None]),
    ]
    extra = [d.randrange(stride) for stride in window.strides] if d.chance() else [0] * rank
    whole = [(places[i] - 1) * window.strides[i] + span + extra[i] for i, span in enumerate(window.spans())]
    if any(size <= window.pads[i] + window.pads[rank + i] for i, size in enumerate(whole)):
        return conv_transpose(d)  # ONNX Runtime refuses an empty output.
    sizes = [max(1, size - d.randint(0, 3)) for size in whole] if d.chance(0.25) else None
    attributes = {"group": groups, "output_padding": extra if any(extra) else None, "output_shape": sizes}
    case = Case("ConvTranspose", d.opset(7, 11, 22), inputs, window.attributes() | attributes)
    case.dispute = "the reference is slow, and ignores output_shape unless auto_pad is set"
    totals = [whole[i] - places[i] * window.strides[i] for i in range(rank)]
    if window.auto_pad in SAME and not sizes and min(totals) < 0:
        attributes["output_padding"] = [
            more - min(total, 0) for more, total in zip(extra, totals, strict=True)
        ]
        case.equal = replace(case, attributes=window.explicit(totals).attributes() | attributes)
        case.dispute = "ONNX Runtime's output falls short of input * stride, so explicit padding judges"
    return case


def deform_conv(d: Draw) -> Case:
    """Draws a DeformConv."""
    window, batch = Window.draw(d, 2, automatic=False), d.randint(1, 2)
    groups, offset_groups = d.sizes(2, 1, 2)
    channels, filters, planes = 2 * d.randint(1, 10), 2 * d.randint(1, 3), offset_groups * prod(window.kernel)
    inputs = [
        d.array([batch, channels, *window.image]),
        d.array([filters, channels // groups, *window.kernel]),
        d.array([batch, 2 * planes, *window.places()]),
        d.choice([d.array([filters]), None]),
        d.choice([d.array([batch, planes, *window.places()]), None]),
    ]
    attributes = window.attributes() | {"group": groups, "offset_group": offset_groups}
    return Case("DeformConv", d.opset(19, 22), inputs, attributes, dispute="the reference is slow")


def col2im(d: Draw) -> Case:
    """Draws a Col2Im."""
    window = Window.draw(d, d.choice([2, 2, 3]), automatic=False)
    x = d.array([d.randint(1, 2), d.randint(1, 3) * prod(window.kernel), prod(window.places())])
    inputs = [x, integers(window.image), integers(window.kernel)]
    return Case("Col2Im", d.opset(18), inputs, window.attributes() | {"kernel_shape": None})


def pool(d: Draw, op: str, opset: int, since: tuple[int, int], **attributes: int) -> tuple[Case, Window]:
    """Draws a pooling whose operator has had ceil_mode and dilations since those opsets."""
    window = Window.draw(d, dilated=opset >= since[1])
    if op == "MaxPool" and max(np.subtract(window.resolved().pads, window.kernel * 2)) >= 0:
        window.auto_pad = None  # ONNX Runtime refuses padding that is as wide as the kernel.
    dtype = (
        d.choice(["float32", "float32", "int8", "uint8"]) if op == "MaxPool" and opset >= 12 else "float32"
    )
    x = d.array([d.randint(1, 2), d.choice([1, 3, 17]), *window.image], dtype)
    if opset >= since[0] and not window.auto_pad and d.chance():
        attributes["ceil_mode"] = 1
    case = Case(op, opset, [x], window.attributes() | attributes, outputs=1 + ("storage_order" in attributes))
    if op == "MaxPool":
        case.dispute = "the reference misplaces uneven padding"
    elif "ceil_mode" in attributes:
        case.dispute = "the reference shifts the windows of ceil_mode, and counts their overhang"
    if window.auto_pad in SAME:
        case.equal = replace(case, attributes=window.resolved().attributes() | attributes)
        case.dispute = "both go wrong with auto_pad for some strides or dilations, so explicit padding judges"
    return case, window


def max_pool(d: Draw) -> Case:
    """Draws a MaxPool."""
    opset = d.opset(7, 8, 10, 11, 12, 22)
    indices = {"storage_order": d.randint(0, 1)} if opset >= 8 and d.chance() else {}
    return pool(d, "MaxPool", opset, (10, 10), **indices)[0]


def average_pool(d: Draw) -> Case:
    """Draws an AveragePool."""
    opset = d.opset(7, 10, 11, 19, 22)
    case, window = pool(d, "AveragePool", opset, (10, 19), count_include_pad=d.randint(0, 1))
    if "ceil_mode" in case.attributes and case.attributes["count_include_pad"] and max(window.dilations) > 1:
        rank, pads = len(window.kernel), list(window.pads)
        for i, (slack, stride) in enumerate(zip(window.slack(), window.strides, strict=True)):
            if slack + -slack % stride < window.image[i] + pads[i]:
                pads[rank + i] += -slack % stride
        case.equal = Case(case.op, opset, case.inputs, case.attributes | {"pads": pads, "ceil_mode": 0})
        case.dispute = "the overhang of a dilated window is padding, so explicit padding judges"
    return case


def lp_pool(d: Draw) -> Case:
    """Draws an LpPool."""
    return pool(d, "LpPool", d.opset(7, 11, 18, 22), (18, 18), p=d.randint(1, 4))[0]


def global_pool(d: Draw) -> Case:
    """Draws a pooling of whole images."""
    op = d.choice(["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
    x = d.array(d.sizes(d.randint(3, 5), 1, 5), floats(d))
    return Case(op, d.opset(7, 22), [x], {"p": d.randint(1, 4)} if op == "GlobalLpPool" else {})


def max_unpool(d: Draw) -> Case:
    """Draws a MaxUnpool, whose indices may repeat."""
    window, sized = Window.draw(d, dilated=False, automatic=False), d.chance()
    x, axes = (
        d.array([2, 3, *window.places()]),
        zip(window.image, window.slack(), window.strides, strict=True),
    )
    shape = [2, 3, *(size if sized else size - slack % stride for size, slack, stride in axes)]
    if not prod(shape):
        return max_unpool(d)
    inputs = [x, d.numpy.integers(0, prod(shape), x.shape), integers(shape) if sized else None]
    return Case("MaxUnpool", d.opset(9, 11, 22), inputs, window.attributes())


def local_response_norm(d: Draw) -> Case:
    """Draws an LRN."""
    attributes = {"size": d.randint(1, 13), "alpha": 0.5, "beta": d.choice([None, 0.5, 1.25]), "bias": 2.0}
    return Case("LRN", d.opset(7, 13), [d.array(d.sizes(d.randint(2, 5), 1, 7), floats(d))], attributes)


def resize(d: Draw) -> Case:
    """Draws a Resize of opset 11 or later."""
    opset, mode, rank = (
        d.opset(11, 13, 18, 19),
        d.choice(["nearest", "linear", "cubic"]),
        d.choice([1, 2, 3, 4, 4, 5]),
    )
    shape = [d.choice([1, 2, 3, 5, 6, 9, 17, 35][: 10 - rank]) for _ in range(rank)]
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
    transform = d.choice(transforms + ["half_pixel_symmetric"] * (opset >= 19))
    attributes: dict[str, Any] = {
        "mode": mode,
        "coordinate_transformation_mode": transform,
        "nearest_mode": d.choice([None, "round_prefer_ceil", "floor", "ceil"]),
        "cubic_coeff_a": d.choice([None, -0.5]),
        "exclude_outside": int(mode != "nearest" and d.chance()),
        "extrapolation_value": d.choice([None, 7.0]),
    }
    axes = list(range(rank))
    if opset >= 18:
        attributes["antialias"] = int(mode != "nearest" and d.chance())
        if d.chance():
            axes = attributes["axes"] = [
                axis - rank * d.randint(0, 1) for axis in d.sample(axes, d.randint(1, rank))
            ]
    # Binary fractions keep positions exact, so that all agree on which side of a tie they lie.
    factors = [d.choice([1, 1, 2, 3, d.randint(2, 23) / 8]) for _ in axes]
    factors = [factor if shape[axis] * factor >= 1 else 1 for axis, factor in zip(axes, factors, strict=True)]
    absent = np.zeros(0, np.float32) if opset < 13 else None
    region: Array | None = absent
    if transform == "tf_crop_and_resize":
        region = np.array(
            [d.randint(-1, 3) / 8 for _ in axes] + [d.randint(5, 9) / 8 for _ in axes], np.float32
        )
    lists = [np.array(factors, np.float32), None]
    if d.chance():
        lists = [absent, integers([int(shape[axis] * it) for axis, it in zip(axes, factors, strict=True)])]
        if opset >= 18 and "axes" in attributes and len(axes) < 3:
            attributes["keep_aspect_ratio_policy"] = d.choice([None, "not_larger", "not_smaller"])
    dtype = d.choices(["float32", "float64", "float16", "uint8", "int8", "int32"], [12, 2, 1, 1, 1, 1])[0]
    # An integer may round the other way at a half.
    slack = int("int" in dtype and mode != "nearest")
    return Case("Resize", opset, [d.array(shape, dtype), region, *lists], attributes, slack=slack)


def upsample(d: Draw) -> Case:
    """Draws an Upsample, or the Resize of opset 10."""
    opset, mode = d.randint(7, 10), d.choice(["nearest", "linear"])
    x, scales = (
        d.array(d.sizes(4, 2, 7)),
        [1.0, 1.0, *(d.randint(4 if opset == 10 else 8, 24) / 8 for _ in "hw")],
    )
    case = Case(
        "Resize" if opset == 10 else "Upsample", opset, [x, np.array(scales, np.float32)], {"mode": mode}
    )
    if opset < 9:
        case.inputs, case.attributes["scales"] = [x], scales
    if all(size * scale // 1 == size for size, scale in zip(x.shape, scales, strict=True)):
        later = {"mode": mode, "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        case.equal = Case("Resize", 13, [x, None, np.array(scales, np.float32)], later)
        return replace(case, dispute="ONNX Runtime ignores scales that keep the shape, so opset 13 judges")
    return replace(case, dispute="the reference lacks the versions before opset 11")


def grid_sample(d: Draw) -> Case:
    """Draws a GridSample."""
    opset, batch = d.opset(16, 20, 22), d.randint(1, 2)
    mode = d.choice(["bilinear", "nearest", "bicubic"] if opset < 20 else ["linear", "nearest", "cubic"])
    rank = 2 if opset < 20 or mode == "cubic" else d.randint(2, 3)
    x = d.array([batch, d.choice([1, 3, 20, 70]), *d.sizes(rank, 2, 6)])
    attributes = {
        "mode": mode,
        "padding_mode": d.choice([None, "border", "reflection"]),
        "align_corners": d.randint(0, 1),
    }
    grid = d.array([batch, *d.sizes(rank, 1, 4), rank]) * d.choice([0.5, 2])
    return Case("GridSample", opset, [x, grid], attributes, dispute="the reference is slow")


def affine_grid(d: Draw) -> Case:
    """Draws an AffineGrid."""
    rank = d.randint(2, 3)
    size = [d.randint(1, 3), 1, *d.sizes(rank, 2, 6)]
    inputs = [d.array([size[0], rank, rank + 1]), integers(size)]
    return Case("AffineGrid", d.opset(20), inputs, {"align_corners": d.randint(0, 1)})


def regions(d: Draw) -> Case:
    """Draws a RoiAlign or a MaxRoiPool, with boxes that may leave the image."""
    x, count, bins = (
        d.array([2, d.choice([1, 3, 20, 70]), *d.sizes(2, 1, 12)]),
        d.randint(1, 4),
        d.sizes(2, 1, 4),
    )
    corners, images = d.numpy.uniform(-4, 10, (count, 2)), d.numpy.integers(0, 2, count)
    boxes = np.hstack([corners, corners + d.numpy.uniform(0, 14, (count, 2))]).astype(np.float32)
    attributes: dict[str, Any] = {"spatial_scale": d.choice([None, 0.5])}
    if d.chance(0.3):
        inputs = [x, np.column_stack([images, boxes]).astype(np.float32)]
        attributes["pooled_shape"] = bins
        return Case("MaxRoiPool", d.randint(7, 21), inputs, attributes, dispute="the reference lacks it")
    opset = d.randint(10, 21)
    attributes |= {
        "output_height": bins[0],
        "output_width": bins[1],
        "sampling_ratio": d.choice([0, 0, 2, 5]),
    }
    attributes["mode"] = d.choice([None, "max"])
    if opset >= 16:
        attributes["coordinate_transformation_mode"] = d.choice([None, "output_half_pixel"])
    dispute = "the reference is slow, and has only the later default for coordinates"
    return Case("RoiAlign", opset, [x, boxes, images], attributes, dispute=dispute)


def suppression(d: Draw) -> Case:
    """Draws a NonMaxSuppression."""
    count = d.choice([1, 7, 40, 150])
    boxes = np.concatenate([d.array([2, count, 2]), abs(d.array([2, count, 2]))], axis=2)
    settings = [
        integers([d.choice([0, 3, 20, 1000])]),
        *(np.array([d.random() - it], np.float32) for it in (0, 0.5)),
    ]
    inputs = [boxes, d.array([2, d.randint(1, 3), count]), *settings[: d.randint(1, 3)]]
    attributes = {"center_point_box": d.randint(0, 1)}
    return Case("NonMaxSuppression", d.opset(10, 11), inputs, attributes, dispute="the reference is slow")


def blocks(d: Draw) -> Case:
    """Draws a DepthToSpace or a SpaceToDepth."""
    size, (batch, channels, height, width), dtype = (
        d.randint(1, 3),
        d.sizes(4, 1, 3),
        d.choice(["float32", "int8"]),
    )
    opset, attributes = d.choice([7, 11, 13, 28]), {"blocksize": size, "mode": d.choice(["DCR", "CRD"])}
    op, shape, since = d.choice(
        [
            ("DepthToSpace", [batch, channels * size * size, height, width], 11),
            ("SpaceToDepth", [batch, channels, height * size, width * size], 28),
        ]
    )
    return Case(op, opset, [d.array(shape, dtype)], attributes if opset >= since else {"blocksize": size})


def center_crop_pad(d: Draw) -> Case:
    """Draws a CenterCropPad."""
    rank = d.randint(1, 4)
    axes = d.choice(
        [None, [axis - rank * d.randint(0, 1) for axis in d.sample(range(rank), d.randint(1, rank))]]
    )
    inputs = [d.array(d.sizes(rank, 1, 6)), integers(d.sizes(len(axes) if axes else rank, 1, 8))]
    return Case("CenterCropPad", d.opset(18), inputs, {"axes": axes})


FAMILIES: dict[Family, int] = {
    conv: 300,
    conv_transpose: 300,
    deform_conv: 40,
    col2im: 30,
    max_pool: 250,
    average_pool: 250,
    lp_pool: 80,
    global_pool: 40,
    max_unpool: 40,
    local_response_norm: 40,
    resize: 500,
    upsample: 80,
    grid_sample: 120,
    affine_grid: 20,
    regions: 100,
    suppression: 40,
    blocks: 40,
    center_crop_pad: 30,
}
