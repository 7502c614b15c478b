"""Run the onnx package's node tests through `nd4r verify`, and hold the verdicts to node_baseline.txt."""

import argparse
import json
import subprocess
import sys
import tempfile
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NotRequired, TypedDict

import node_tests

BASELINE = Path(__file__).with_name("node_baseline.txt")
# With these statuses `verify` has judged every case: all passed, some were wrong, some were refused.
FINISHED = (0, 1, 2)


class Case(TypedDict):
    """One verdict of `nd4r verify --json`."""

    name: str
    status: str
    message: NotRequired[str]


def read_baseline() -> tuple[int, list[str]]:
    """Returns the least number of passes, and the patterns of the cases known to be wrong."""
    lines = (line.strip() for line in BASELINE.read_text().splitlines())
    least, *patterns = (line for line in lines if line and not line.startswith("#"))
    return int(least), patterns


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


def judge(cases: list[Case], least: int, patterns: list[str]) -> tuple[int, list[str]]:
    """Returns the number of passes and the failures, and prints where the baseline could be tighter."""
    passed = sum(case["status"] == "pass" for case in cases)
    wrong = {case["name"]: case["message"] for case in cases if case["status"] == "wrong"}
    known = {pattern: [name for name in wrong if fnmatchcase(name, pattern)] for pattern in patterns}
    excused = {name for names in known.values() for name in names}
    failures = [f"{name}: {message}" for name, message in wrong.items() if name not in excused]
    if passed < least:
        failures.append(f"{passed} cases pass, and {BASELINE.name} asks for {least}")
    elif passed > least:
        print(f"note: the least number of passes in {BASELINE.name} can rise from {least} to {passed}")
    for pattern, names in known.items():
        if not names:
            print(f"note: no wrong case matches {pattern} in {BASELINE.name}")
    print(f"{len(excused)} wrong cases are known; they are skipped, like the refused ones")
    return passed, failures


def main(binary: Path) -> int:
    """Prints the failures and the totals, and returns the exit status."""
    least, patterns = read_baseline()
    with tempfile.TemporaryDirectory() as scratch:
        node_tests.write(Path(scratch))
        try:
            cases = verify(binary, Path(scratch))
        except (OSError, RuntimeError, json.JSONDecodeError) as error:
            print(f"FAILED {error}\n0 passed, 1 failed, 0 skipped")
            return 1
    passed, failures = judge(cases, least, patterns)
    for failure in failures:
        print("FAILED", failure)
    # A shortfall of passes is a failure, but not a case.
    skipped = len(cases) - passed - len(failures) + (passed < least)
    print(f"{passed} passed, {len(failures)} failed, {skipped} skipped")
    return 1 if failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="the nd4r command")
    sys.exit(main(parser.parse_args().binary))
