"""Random nodes of operators that are expanded into others, and that ONNX's own tests cover thinly."""

from itertools import accumulate, product

import numpy as np

from onnx_draw import Case, Draw, Family


def fourier(d: Draw) -> Case:
    """DFT of each kind, cut and padded."""
    opset, shape = d.opset(17, 20), d.sizes(d.randint(2, 3), 2, 9)
    inverse, onesided, axis = d.randrange(2), d.randrange(2), d.randrange(len(shape))
    x = d.array([*shape, 1 + inverse if onesided else d.randint(1, 2)])
    length = np.array(d.randint(2, 12)) if d.chance() else None
    attributes = {"inverse": inverse, "onesided": onesided}
    if opset < 20:
        return Case("DFT", opset, [x, length], attributes | {"axis": axis})
    return Case("DFT", opset, [x, length, np.array(axis - x.ndim * d.chance())], attributes)


def short_time_fourier(d: Draw) -> Case:
    """STFT with a window, a length or both."""
    onesided, length = d.randrange(2), d.randint(2, 12)
    x = d.array([d.randint(1, 2), length + d.randrange(30), 1 if onesided else d.randint(1, 2)])
    window = d.array([length]) if d.chance() else None
    stated = np.array(length) if window is None or d.chance() else None
    return Case("STFT", 17, [x, np.array(d.randint(1, 9)), window, stated], {"onesided": onesided})


def mel(d: Draw) -> Case:
    """MelWeightMatrix, also with more bands than bins."""
    sizes = [np.array(size) for size in (d.randint(1, 40), d.randint(8, 400), 16000)]
    edges = [np.array(edge, np.float32) for edge in (d.uniform(0, 300), d.uniform(3000, 8000))]
    return Case("MelWeightMatrix", 17, sizes + edges)


def ngrams(d: Draw) -> Case:
    """TfIdfVectorizer on so few distinct tokens that most n-grams occur."""
    grams = [d.sample(list(product(range(3), repeat=size)), d.randint(1, 3)) for size in (1, 2, 3)]
    count, least = sum(map(len, grams)), d.randint(1, 3)
    attributes = {
        "mode": d.choice(["TF", "IDF", "TFIDF"]),
        "min_gram_length": least,
        "max_gram_length": d.randint(least, 3),
        "max_skip_count": d.randrange(5),
        "pool_int64s": [token for level in grams for gram in level for token in gram],
        "ngram_counts": [0, *accumulate(len(level) * len(level[0]) for level in grams[:-1])],
        "ngram_indexes": d.sample(range(count), count),
        "weights": d.array([count]).tolist(),
    }
    return Case(
        "TfIdfVectorizer", 9, [d.array([2, d.randint(1, 20)][d.randrange(2) :], "int64") % 3], attributes
    )


def loss(d: Draw) -> Case:
    """Both losses, with weights and ignored targets."""
    x = d.array(d.sizes(d.randint(2, 4), 2, 5))
    targets, ignored = d.array([len(x), *x.shape[2:]], "int64") % x.shape[1], d.choice([None, -1, 1])
    if ignored is not None:
        targets.flat[0], targets.flat[1] = ignored, 0
    weights = abs(d.array([x.shape[1]])) if d.chance() else None
    attributes = {"ignore_index": ignored, "reduction": d.choice(["none", "sum", "mean"])}
    op = d.choice(["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"])
    return Case(op, d.opset(13), [x, targets, weights], attributes)


def normalization(d: Draw) -> Case:
    """Batch normalisation in training, and the group, Lp and mean-variance ones."""
    groups = d.randint(1, 3)
    x = d.array([d.randint(2, 3), groups * d.randint(1, 3), *d.sizes(d.randint(1, 2), 3, 6)])
    scale, bias, mean, variance = (abs(d.array([x.shape[1]])) for _ in range(4))
    cases = [
        Case("BatchNormalization", 15, [x, scale, bias, mean, variance], {"training_mode": 1}, 3),
        Case("GroupNormalization", 21, [x, scale, bias], {"num_groups": groups}),
        Case("LpNormalization", d.opset(7, 22), [x], {"p": d.randint(1, 2), "axis": d.randint(-3, 2)}),
        Case("MeanVarianceNormalization", 13, [x], {"axes": [2, d.randrange(2)]}),
    ]
    return d.choice(cases)


def determinant(d: Draw) -> Case:
    """Det of stacks."""
    return Case(
        "Det", d.opset(11, 22), [d.array(d.sizes(d.randrange(3), 1, 3) + [d.randint(1, 7)] * 2, "float64")]
    )


FAMILIES: dict[Family, int] = {
    fourier: 60,
    short_time_fourier: 30,
    mel: 20,
    ngrams: 40,
    loss: 40,
    normalization: 40,
    determinant: 10,
}
