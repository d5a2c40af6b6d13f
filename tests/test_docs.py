import re
from pathlib import Path

import pytest

import fastlr

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "example"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        exec(compile(block, page.name, "exec"), namespace)
    links = re.findall(r"\]\((?!https?:)([\w./-]+)(?:#[\w-]*)?\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_api_reference_lists_every_public_name():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = [f"fastlr.{name}" for name in dir(fastlr) if not name.startswith("_")]
    names += [f"`{name}`" for name in (*fastlr.ops.__all__, *fastlr.plot.__all__)]
    assert [name for name in names if name not in text] == []
