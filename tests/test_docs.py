"""Every Python example in the manual runs, and prints something."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, capsys):
    for optional in {"distributed", "onnxruntime", "treelite"}.intersection(code.split()):
        pytest.importorskip(optional)
    exec(code, {})
    assert capsys.readouterr().out
