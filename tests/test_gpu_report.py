"""The report's code is rehearsed here, so that time on a real GPU is not spent on its bugs."""

import sys

import pytest

from bench import gpu_report, gpu_steps
from bench.gpu_report import Step
from tests.emulator import emulated_gpu

LAST_WORDS = {
    "versions": "sm_90",
    "check": "gives the CPU's models",
    "fits": "ExtraTrees   regression",
    "kernels": "grows the same forest",
    "boosting": "7 classes, depth  6",
    "boosting_kernels": "calls",
    "sanitize": "Every fit ended",
    "explaining": "Three quantiles",
    "peers": "times ours",
    "sweep": "levels_per_wait=",
    "crossover": "12 rows",
}


@pytest.mark.parametrize("name", gpu_steps.STEPS)
def test_a_step_runs_to_its_end(name, capsys):
    with emulated_gpu():
        gpu_steps.STEPS[name](gpu_steps.TINY)
    assert LAST_WORDS[name] in capsys.readouterr().out.splitlines()[-1]
    assert any(name in step.command for step in gpu_report.plan(rehearsal=False))


def test_the_report_goes_on_past_failures(tmp_path):
    def python(code, seconds=60):
        return Step(code, [sys.executable, "-c", f"import os, time; {code}"], seconds)

    steps = [python("os._exit(3)"), Step("absent", [str(tmp_path / "absent")], 1), python("time.sleep(99)", 0.2)]
    assert not gpu_report.write_report([*steps, python("print(6 * 7)")], tmp_path / "report.md", "Title")
    text = (tmp_path / "report.md").read_text()
    for words in "exit code 3", "FAILED to start", "stopped at its time limit", "print(6 * 7): passed", "\n42\n":
        assert words in text


def test_steps_past_the_deadline_are_listed_as_skipped(tmp_path):
    assert not gpu_report.write_report(gpu_report.plan(rehearsal=True), tmp_path / "report.md", "Title", seconds=0)
    assert (tmp_path / "report.md").read_text().count("out of time") == 13
