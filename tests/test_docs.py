"""Every Python example, and every `tunbridge` line of a shell example, runs."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import tunbridge as tb
from tunbridge.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_resolve(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(), {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        for line in re.findall(r"^tunbridge (.*)", code, re.MULTILINE):
            assert main(shlex.split(line, comments=True)) == 0
    for picture in re.findall(r"\]\(images/(\w+\.png)\)", text):
        assert Path(picture).exists(), f"no example draws {picture}"
        if os.environ.get("TUNBRIDGE_REDRAW"):
            shutil.copy(picture, page.parent / "images")
    for link in re.findall(r"\]\(([\w./-]+)(?:#[\w-]+)?\)", text):
        assert (page.parent / link).exists(), link


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"::: tunbridge\.(\w+)", (ROOT / "docs" / "api.md").read_text())
    assert sorted(listed) == sorted([*tb.__all__, "OptunaSampler"])
