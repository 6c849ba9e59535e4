import doctest
import re
from importlib import import_module
from pathlib import Path

import pytest

import xaicore

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(<!-- hub -->\n)?```python\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "path",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda path: path.name,
)
def test_examples_run(path, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for needs_hub, code in BLOCK.findall(path.read_text("utf-8")):
        if needs_hub:
            request.getfixturevalue("hub")
        exec(compile(code, path.name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)(?:#([^)]+))?\)", path.read_text("utf-8")
    ):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w\- ]", "", h.lower()).replace(" ", "-") for h in headings
            ]


def test_docstring_examples_hold():
    sources = [
        path for path in (ROOT / "xaicore").rglob("*.py") if ">>> " in path.read_text("utf-8")
    ]
    for path in sources:
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        assert doctest.testmod(import_module(name)).failed == 0, name


def test_every_public_name_exists_and_is_documented():
    reference = (ROOT / "docs" / "python-api.md").read_text("utf-8")
    for name in xaicore.__all__:
        assert callable(getattr(xaicore, name))
        assert f"`{name}" in reference
