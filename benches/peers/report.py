"""Sets out the results of a race as a Markdown table and as a chart."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

Figures = dict[str, float]

TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "ncnn": "ncnn", "rten": "rten", "xla": "XLA"}
COLOURS = {"nd4r": "#0b57d0", "onnxruntime": "#e69f00", "openvino": "#009e73", "ncnn": "#cc79a7"}
COLOURS |= {"rten": "#8c8c8c", "xla": "#56b4e9"}
COLUMNS = {"speed": "Speed", "speed_vs_xla": "Against XLA", "memory": "Memory", "start": "Start"}


@dataclass
class Result:
    """One case of a race."""

    name: str
    # The milliseconds of nd4r and of each peer that ran.
    times: Figures
    ratios: Figures
    # The least time that the hardware allows, divided by nd4r's.
    share: float | None = None


def geomeans(rows: Sequence[Figures]) -> Figures:
    """Returns the geometric mean of each ratio, over the cases that have it."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return {key: statistics.geometric_mean(row[key] for row in rows if key in row) for key in keys}


def runtimes(results: Sequence[Result]) -> list[str]:
    """Returns those that ran any case, with nd4r first."""
    return [name for name in COLOURS if any(name in result.times for result in results)]


def table(results: Sequence[Result]) -> str:
    """Returns a row for each case, and the means."""
    names, means = runtimes(results), geomeans([result.ratios for result in results])
    keys = [key for key in COLUMNS if key in means]

    def digits(time: float | None) -> str:
        return "" if time is None else f"{time:,.0f}" if time >= 100 else f"{time:#.3g}"

    def ratios(figures: Figures) -> list[str]:
        return [f"{figures[key]:.2f}" if key in figures else "" for key in keys]

    rows = [["Case", *(TITLES.get(name, name) for name in names), *map(COLUMNS.__getitem__, keys), "Limit"]]
    for it in results:
        times = [digits(it.times.get(name)) for name in names]
        rows.append([f"`{it.name}`", *times, *ratios(it.ratios), f"{it.share:.0%}" if it.share else ""])
    rows.append(["Geometric mean", *[""] * len(names), *ratios(means), ""])
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---|" + "--:|" * (len(rows[0]) - 1), *lines[1:]])


def chart(results: Sequence[Result]) -> str:
    """Returns an SVG picture of each runtime's speed, where the fastest peer's is 1."""
    names, left, width, bar = runtimes(results), 150, 520, 13
    best = [min(time for name, time in it.times.items() if name != "nd4r") for it in results]
    scale = width / max(1, *(peer / it.times["nd4r"] for peer, it in zip(best, results, strict=True)))

    def text(x: float, y: float, words: str, anchor: str = "start") -> str:
        return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'

    def box(x: float, y: float, length: float, name: str) -> str:
        return f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{bar - 2}" fill="{COLOURS[name]}"/>'

    parts, top = [text(left, 18, "Speed, where the fastest peer's is 1")], 58
    for number, name in enumerate(names):
        x = left + 112 * number
        parts += [box(x, 30, bar - 2, name), text(x + bar + 2, 40, TITLES.get(name, name))]
    for peer, it in zip(best, results, strict=True):
        own = [name for name in names if name in it.times]
        parts.append(text(left - 10, top + bar * len(own) / 2 + 3, it.name, "end"))
        for name in own:
            speed = peer / it.times[name]
            parts += [
                box(left, top, speed * scale, name),
                text(left + speed * scale + 4, top + 10, f"{speed:.2f}"),
            ]
            top += bar
        top += bar
    line = f'<path d="M{left + scale:.1f} 52V{top - 6}" stroke="#444" stroke-dasharray="3 3"/>'
    size = f'width="{left + width + 50}" height="{top}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', line, *parts, "</svg>\n"])
