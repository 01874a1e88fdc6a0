"""Every page's commands and snippets run, in order, in an empty folder, and its links lead somewhere."""

import linecache
import os
import re
import shlex
from contextlib import redirect_stdout
from glob import glob
from pathlib import Path

import pytest

from lpmsim.cli.app import app
from lpmsim.engine import local

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run_commands(block):
    """An `sh` block, which holds only lpmsim commands. They run in this process, which spares imports."""
    for line in block.replace("\\\n", " ").splitlines():
        if words := shlex.split(line, comments=True):
            words, output = (words[:-2], words[-1]) if words[-2:-1] == [">"] else (words, os.devnull)
            program, *arguments = (found for word in words for found in sorted(glob(word)) or [word])
            assert program == "lpmsim"
            with open(output, "w", encoding="utf-8") as stream, redirect_stdout(stream):
                assert not app(arguments, standalone_mode=False), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(local, "usable_cpus", lambda: 1)  # a second worker would only add its start-up
    variables = {"__name__": "__main__"}
    for number, (language, title, body) in enumerate(BLOCK.findall(page.read_text("utf-8"))):
        if title:
            Path(title).write_text(body, "utf-8")
        elif language == "sh":
            run_commands(body)
        elif language == "python":
            name = f"<{page.name}, block {number}>"
            linecache.cache[name] = len(body), None, body.splitlines(keepends=True), name  # as in a notebook
            exec(compile(body, name, "exec"), variables)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text())):
        destination = page.parent / target if target else page
        assert destination.exists(), target
        assert not anchor or anchor in anchors(destination), f"{target}#{anchor}"
