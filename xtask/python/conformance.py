"""Run the onnx package's node tests through `nd4r verify`, and write docs/operators.md.

Every case must pass unless conformance_gaps.toml names it, and every case named there must fail as it says.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from collections import Counter
from pathlib import Path
from typing import NotRequired, TypedDict

import onnx

import node_tests

GAPS = Path(__file__).with_name("conformance_gaps.toml")
PAGE = Path(__file__).parents[2] / "docs" / "operators.md"
# With these statuses `verify` has judged every case: all passed, some were wrong, some were refused.
FINISHED = (0, 1, 2)
# A case that draws fresh random numbers may pass by chance.
ALLOWED = {"pass": ["pass"], "wrong": ["wrong"], "refused": ["refused"], "random": ["pass", "wrong"]}


class Case(TypedDict):
    """One verdict of `nd4r verify --json`."""

    name: str
    status: str
    message: NotRequired[str]


class Gap(TypedDict):
    """Cases that do not pass, for one reason."""

    status: str
    reason: str
    cases: list[str]


def verify(binary: Path, root: Path) -> list[Case]:
    """Returns a verdict for each folder in root. Raises RuntimeError if nd4r does not give them all."""
    names = sorted(folder.name for folder in root.iterdir())
    command = [str(binary.absolute()), "verify", "--json", *names]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    # A panic that nd4r catches refuses the case, but it still leaves its message.
    if done.returncode not in FINISHED or not done.stdout or "panicked at" in done.stderr:
        raise RuntimeError(f"nd4r crashed (status {done.returncode}): {done.stderr.strip()[-2000:]}")
    cases: list[Case] = json.loads(done.stdout)["cases"]
    if len(cases) != len(names):
        raise RuntimeError(f"nd4r judged {len(cases)} of {len(names)} cases")
    return cases


def judge(cases: list[Case], known: dict[str, str]) -> list[str]:
    """Returns a line for each case that does not end as expected."""
    failures = [
        f"{case['name']}: expected {known.get(case['name'], 'pass')}, found {case['status']}: "
        + case.get("message", f"take it out of {GAPS.name}")
        for case in cases
        if case["status"] not in ALLOWED[known.get(case["name"], "pass")]
    ]
    absent = known.keys() - {case["name"] for case in cases}
    return failures + [f"{name}: there is no such case, yet {GAPS.name} names it" for name in sorted(absent)]


def qualified(domain: str, name: str) -> str:
    """Returns an operator's name as `nd4r operators` prints it."""
    return name if domain in ("", "ai.onnx") else f"{domain}.{name}"


def operators_of(root: Path, case: str) -> set[str]:
    """Returns what a case tests. For the expansion of an operator, that is the operator."""
    original = root / case.partition("_expanded")[0]
    model = onnx.load((original if original.exists() else root / case) / "model.onnx")
    return {qualified(node.domain, node.op_type) for node in model.graph.node}


def versions_by_operator() -> dict[str, list[int]]:
    """Returns the opsets in which each operator changed, less those that opset 7 had already replaced."""
    versions: dict[str, list[int]] = {}
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        earlier = versions.setdefault(qualified(schema.domain, schema.name), [])
        if not schema.domain and schema.since_version <= 7:
            earlier.clear()
        earlier.append(schema.since_version)
    return versions


def page(root: Path, passes: dict[str, bool], supported: list[str], gaps: list[Gap]) -> str:
    """Returns the text of docs/operators.md."""
    tested, passed = Counter[str](), Counter[str]()
    for case, has_passed in passes.items():
        operators = operators_of(root, case)
        tested.update(operators)
        passed.update(operators if has_passed else ())
    versions = versions_by_operator()
    introduction = (
        f"nd4r passes **{sum(passes.values()):,} of the {len(passes):,}** node tests of onnx "
        f"{onnx.__version__}. `cargo xtask conformance` runs them and writes this page, and `nd4r operators` "
        "lists what a build supports. [Running ONNX models](models.md) has the types and the limits."
    )
    unsupported = "Not supported: " + ", ".join(sorted(versions.keys() - set(supported))) + "."
    lines = ["# ONNX operators", "", textwrap.fill(introduction, 120), "", textwrap.fill(unsupported, 120)]
    lines += ["", "## Tests that do not pass", "", "| Cases | Verdict | Why |", "|---|---|---|"]
    for gap in gaps:
        verdict = "wrong" if gap["status"] == "random" else gap["status"]
        lines.append(f"| {len(gap['cases'])} | {verdict} | {' '.join(gap['reason'].split())} |")
    lines += ["", f"`xtask/python/{GAPS.name}` names each case.", "", "## Supported operators", ""]
    lines += [
        "The versions are the opsets in which an operator changed. Tests of its expansion count as its own."
    ]
    lines += ["", "| Operator | Versions | Tests passed |", "|---|---|---|"]
    for name in supported:
        score = f"{passed[name]} of {tested[name]}" if tested[name] else ""
        lines.append(f"| {name} | {', '.join(map(str, versions.get(name, [1])))} | {score} |")
    return "\n".join(lines) + "\n"


def main(binary: Path, root: Path, *, check: bool) -> int:
    """Prints the failures and the totals, and returns the exit status."""
    gaps: list[Gap] = tomllib.loads(GAPS.read_text(encoding="utf-8"))["gap"]
    known = {f"test_{name}": gap["status"] for gap in gaps for name in gap["cases"]}
    try:
        cases = verify(binary, root)
        supported = subprocess.check_output([binary.absolute(), "operators"], text=True).split()
    except (OSError, RuntimeError, json.JSONDecodeError, subprocess.CalledProcessError) as error:
        print(f"FAILED {error}\n0 passed, 1 failed, 0 skipped")
        return 1
    failures = judge(cases, known)
    passes = {case["name"]: case["status"] == "pass" and case["name"] not in known for case in cases}
    text = page(root, passes, supported, gaps)
    if not check and not failures:
        PAGE.write_text(text, encoding="utf-8")
    elif not failures and PAGE.read_text(encoding="utf-8") != text:
        failures.append(f"{PAGE.name} is out of date: run `cargo xtask conformance`")
    for failure in failures:
        print("FAILED", failure)
    print(f"{sum(passes.values())} passed, {len(failures)} failed, {len(known)} skipped")
    return 1 if failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the nd4r command")
    parser.add_argument("--check", action="store_true", help="fail if the page would change, and leave it")
    parser.add_argument("--tests", type=Path, help="a folder that node_tests.py has written already")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.tests is None:
            node_tests.write(Path(scratch))
        sys.exit(main(arguments.binary, arguments.tests or Path(scratch), check=arguments.check))
