"""Check and time gpuens on a GPU, and write one Markdown file. It needs no network, and installs nothing.

Each step is a process of its own with a time limit, so a crash or a hang costs only that step.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

_ROOT = Path(__file__).parent.parent
_SECONDS = 460


class Step(NamedTuple):
    title: str
    command: list[str]
    seconds: float


def plan(rehearsal: bool) -> list[Step]:
    """List the steps, most valuable first."""

    def own(name: str) -> list[str]:
        return [sys.executable, "-m", "bench.gpu_steps", name, *["--rehearsal"] * rehearsal]

    tests = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-m", "cuda"]
    tests += ["-k", "test_log_is_accurate"] if rehearsal else ["-n", str(min(os.cpu_count() or 1, 8))]
    sanitizer = [shutil.which("compute-sanitizer") or "compute-sanitizer", "--error-exitcode", "1", "--tool"]
    return [
        Step("Versions", own("versions"), 30),
        Step("The GPU's models against the CPU's", own("check"), 130),
        Step("Fits from a host array", own("fits"), 70),
        Step("Time in each kernel", own("kernels"), 30),
        Step("Boosting against XGBoost", own("boosting"), 180),
        Step("Time in each boosting kernel", own("boosting_kernels"), 40),
        Step("Device tests", tests, 130),
        Step("Sanitizer: memcheck", [*sanitizer, "memcheck", *own("sanitize")], 40),
        Step("Sanitizer: racecheck", [*sanitizer, "racecheck", *own("sanitize")], 50),
        Step("SHAP values and quantiles", own("explaining"), 40),
        Step("Peers", own("peers"), 70),
        Step("Tier limits", own("sweep"), 60),
        Step("Where the GPU overtakes the CPU", own("crossover"), 40),
    ]


def run(step: Step, seconds: float) -> tuple[str, str]:
    """Return a step's outcome and its output."""
    if seconds <= 0:
        return "skipped: out of time", ""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        variables = os.environ | {"PYTHONUNBUFFERED": "1"}
        try:
            child = subprocess.Popen(
                step.command, cwd=_ROOT, env=variables, stdout=output, stderr=output, process_group=0
            )
        except OSError as error:
            return "FAILED to start", str(error)
        try:
            outcome = f"FAILED with exit code {child.returncode}" if child.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "FAILED: stopped at its time limit"
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)
                child.wait()
        output.seek(0)
        return outcome, output.read()[-20_000:]


def write_report(steps: list[Step], path: Path, heading: str, seconds: float = _SECONDS) -> bool:
    """Run the steps, saving the report after each. Tell whether all passed."""
    deadline, text, passed = time.monotonic() + seconds, f"# {heading}\n", True
    for step in steps:
        start = time.monotonic()
        outcome, output = run(step, min(step.seconds, deadline - start))
        line = f"{step.title}: {outcome} ({time.monotonic() - start:.0f} s)"
        print(line, flush=True)
        text += f"\n## {line}\n\n```text\n{output.strip()}\n```\n"
        path.write_text(text, encoding="utf-8")
        passed &= outcome == "passed"
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--rehearsal", action="store_true", help="run tiny sizes on the emulator, to test the report")
    options = parser.parse_args()
    heading = "Rehearsal on the emulator: no time here is a GPU's" if options.rehearsal else "GPU report"
    passed = write_report(plan(options.rehearsal), options.output, f"{heading}, {time.strftime('%Y-%m-%d')}")
    print(f"Wrote {options.output}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
