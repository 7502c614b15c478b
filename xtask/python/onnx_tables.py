"""Random nodes of `ai.onnx.ml`. ONNX Runtime judges them, since converters are written against it."""

from typing import Any

import numpy as np
from onnx import numpy_helper

from onnx_draw import Array, Case, Draw, Family, integers

MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO"]
# Features and thresholds are drawn from these, so that they are often equal.
EDGES = [-np.inf, -1.5, -0.0, 0.0, 0.1, 1.0, 2.0, np.inf]


def node(op: str, inputs: list[Array], attributes: dict[str, Any], outputs: int = 1, opset: int = 3) -> Case:
    """Returns a node of the domain."""
    return Case(
        f"ai.onnx.ml.{op}", opset, inputs, attributes, outputs, dispute="the standard leaves its details open"
    )


def floats(d: Draw, count: int) -> list[float]:
    """Returns a list of floats near zero."""
    return [d.gauss() for _ in range(count)]


def edge_features(d: Draw) -> Array:
    """Returns rows of three features that lie on thresholds or are missing."""
    return d.numpy.choice([*EDGES, np.nan], (d.choice([1, 7, 300]), 3)).astype(
        d.choice(["float32", "float64"])
    )


def grow(d: Draw, prefix: str, targets: list[int], least: float) -> dict[str, Any]:
    """Returns the attributes of trees that list their nodes by number. No weight is below `least`."""
    nodes: list[list[Any]] = []
    votes = []
    for tree in range(d.randint(1, 6)):
        splits = d.randint(0, 9)
        for number in range(2 * splits + 1):
            mode, children = f"BRANCH_{d.choice(MODES)}", [2 * number + 1, 2 * number + 2]
            if number >= splits:
                mode, children = "LEAF", [0, 0]
                votes += [[tree, number, target, d.uniform(least, 0.4)] for target in targets]
            nodes.append([tree, number, mode, d.randint(0, 2), d.choice(EDGES), d.randint(0, 1), *children])
    columns = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids"
    names = [f"nodes_{name}" for name in columns.split()]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    return dict(zip(names, map(list, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True))


def tree_regressor(d: Draw) -> Case:
    """Draws a TreeEnsembleRegressor."""
    count = d.randint(1, 3)
    attributes = grow(d, "target", list(range(count)), -0.4) | {
        "n_targets": count,
        "aggregate_function": d.choice(["SUM", "AVERAGE", "MIN", "MAX"]),
        "base_values": d.choice([None, floats(d, count)]),
        "post_transform": d.choice(TRANSFORMS if count > 1 else ["NONE"]),
    }
    return node("TreeEnsembleRegressor", [edge_features(d)], attributes)


def tree_classifier(d: Draw) -> Case:
    """Draws a TreeEnsembleClassifier, as converters write forests and boosted trees."""
    count, boosted = d.randint(2, 4), d.chance()
    targets = [0] if count == 2 else list(range(count))
    attributes = grow(d, "class", targets, -0.4 if boosted else 0)
    if boosted:
        attributes["class_weights"][0] = -0.1
        attributes["base_values"] = d.choice([None, floats(d, len(targets))])
        attributes["post_transform"] = "LOGISTIC" if count == 2 else d.choice(TRANSFORMS)
    attributes["classlabels_int64s"] = d.sample(range(20), count)
    return node("TreeEnsembleClassifier", [edge_features(d)], attributes, 2)


def tree_ensemble(d: Draw) -> Case:
    """Draws a TreeEnsemble of complete trees of three nodes, which the reference evaluator judges."""
    x, trees, targets = edge_features(d), d.randint(1, 5), d.randint(1, 3)
    modes = d.sizes(3 * trees, 0, 6)
    # The reference evaluator takes a zero for the end of a set.
    sets = [d.sample([edge for edge in EDGES if edge], d.randint(1, 5)) for _ in range(modes.count(6))]
    members = [member for chosen in sets for member in [*chosen, np.nan]]

    def tensor(values: list[float]) -> object:
        return numpy_helper.from_array(np.array(values, x.dtype))

    attributes = {
        "tree_roots": list(range(0, 3 * trees, 3)),
        "nodes_modes": numpy_helper.from_array(np.array(modes, np.uint8)),
        "nodes_featureids": d.sizes(3 * trees, 0, 2),
        "nodes_splits": tensor(d.choices(EDGES, k=3 * trees)),
        "nodes_missing_value_tracks_true": d.sizes(3 * trees, 0, 1),
        "membership_values": tensor(members) if members else None,
        "leaf_targetids": d.sizes(4 * trees, 0, targets - 1),
        "leaf_weights": tensor(floats(d, 4 * trees)),
        "n_targets": targets,
    }
    for way, side in enumerate(["true", "false"]):
        places = [[3 * tree + 1 + way, 4 * tree + way, 4 * tree + 2 + way] for tree in range(trees)]
        attributes |= {
            f"nodes_{side}nodeids": np.ravel(places).tolist(),
            f"nodes_{side}leafs": [0, 1, 1] * trees,
        }
    return Case("ai.onnx.ml.TreeEnsemble", 5, [x], attributes)


def linear_model(d: Draw) -> Case:
    """Draws a LinearClassifier or a LinearRegressor."""
    rows, width, count = d.sizes(3, 2, 5)
    x, transform = d.array([rows, width]), d.choice([*TRANSFORMS, "PROBIT"])
    attributes: dict[str, Any] = {"coefficients": floats(d, count * width), "intercepts": floats(d, count)}
    if transform == "PROBIT":
        x, attributes["intercepts"] = x / 100, [d.choice([0.2, 0.7]) for _ in range(count)]
    attributes["post_transform"] = transform
    if d.chance():
        return node("LinearRegressor", [x], attributes | {"targets": count})
    return node("LinearClassifier", [x], attributes | {"classlabels_ints": d.sample(range(20), count)}, 2)


def support_vectors(d: Draw) -> Case:
    """Draws an SVMClassifier or an SVMRegressor."""
    (rows, width, classes), kernel = d.sizes(3, 2, 5), d.choice(["LINEAR", "POLY", "RBF", "SIGMOID"])
    x, counts, duels = d.array([rows, width]), d.sizes(classes, 1, 3), classes * (classes - 1) // 2
    attributes: dict[str, Any] = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0]}
    attributes["support_vectors"] = floats(d, sum(counts) * width)
    if d.chance(0.3):
        attributes |= {"n_supports": sum(counts), "coefficients": floats(d, sum(counts)), "rho": floats(d, 1)}
        return node("SVMRegressor", [x], attributes | {"one_class": d.randint(0, 1)})
    attributes |= {"coefficients": floats(d, (classes - 1) * sum(counts)), "rho": floats(d, duels)}
    attributes |= {"vectors_per_class": counts, "classlabels_ints": d.sample(range(20), classes)}
    if d.chance():
        attributes |= {"prob_a": floats(d, duels), "prob_b": floats(d, duels)}
    return node("SVMClassifier", [x], attributes, 2)


def features(d: Draw) -> Case:
    """Draws an operator that prepares features."""
    rows, width = d.sizes(2, 1, 5)
    x, codes = d.array([rows, width]), d.numpy.integers(0, 6, (rows, width))
    holes, count = np.where(codes < 2, np.float32("nan"), codes.astype(np.float32)), d.choice([1, width])
    return d.choice(
        [
            node("Scaler", [x], {"offset": floats(d, count), "scale": floats(d, count)}),
            node("Normalizer", [x * (codes > 1)], {"norm": d.choice(["MAX", "L1", "L2"])}),
            node("Binarizer", [x], {"threshold": 0.2}),
            node(
                "Imputer", [holes], {"imputed_value_floats": floats(d, count), "replaced_value_float": np.nan}
            ),
            node(
                "Imputer", [codes], {"imputed_value_int64s": d.sizes(count, 7, 9), "replaced_value_int64": 3}
            ),
            node("ArrayFeatureExtractor", [d.choice([x, x[0]]), integers(d.sizes(3, 0, width - 1))], {}),
            node("FeatureVectorizer", [x, x[:, :1]], {"inputdimensions": [width, 1]}),
            node("OneHotEncoder", [codes], {"cats_int64s": d.sample(range(6), 4)}),
            node("LabelEncoder", [codes], {"keys_int64s": [4, 1, 3], "values_floats": floats(d, 3)}),
            node(
                "LabelEncoder",
                [holes],
                {"keys_floats": [4.0, np.nan, 2.0], "values_int64s": [7, 8, 9]},
                opset=4,
            ),
        ]
    )


FAMILIES: dict[Family, int] = {
    tree_regressor: 50,
    tree_classifier: 50,
    tree_ensemble: 30,
    linear_model: 30,
    support_vectors: 50,
    features: 70,
}
