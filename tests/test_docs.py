"""The manual's examples run, its links lead somewhere, and its reference is whole."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import gpuens

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REFERENCE = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs(code, capsys):
    for optional in {"distributed", "onnxruntime", "treelite"}.intersection(code.split()):
        pytest.importorskip(optional)
    exec(code, {})
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("package", ["gpuens", "gpuens.explain", "gpuens.export", "gpuens.plot", "gpuens.dask"])
def test_every_public_name_has_a_docstring_and_an_entry(package):
    if package == "gpuens.dask":
        pytest.importorskip("distributed")
    module = importlib.import_module(package)
    for name in module.__all__:
        assert getattr(module, name).__doc__, name
        assert re.search(rf"`({package}\.)?{name}[`(.]", REFERENCE), name


def test_every_method_has_a_docstring_and_an_entry():
    for estimator in filter(inspect.isclass, (getattr(gpuens, name) for name in gpuens.__all__)):
        for name, method in inspect.getmembers(estimator, inspect.isfunction):
            if not re.fullmatch("_.*|set_.*_request|get_metadata_routing", name):
                assert inspect.getdoc(method) and f"`{name}`" in REFERENCE, (estimator, name)
