"""Build the manual as a searchable site, in site/. It needs the `docs` extra.

To the pages in docs/ it adds the README, the changelog, and a Python reference from the docstrings.
"""

import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import lpmsim

ROOT = Path(__file__).parents[1]
PAGES = ROOT / "build" / "pages"
_PARAMETER = re.compile(r"(\w+(?:, \w+)*): (.*)", re.DOTALL)


def main():
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES)
    shutil.copy(ROOT / "README.md", PAGES / "index.md")
    shutil.copy(ROOT / "CHANGELOG.md", PAGES / "changelog.md")
    for page in PAGES.glob("*.md"):
        page.write_text(relinked(page.read_text(encoding="utf-8")), encoding="utf-8")
    (PAGES / "reference.md").write_text(reference(), encoding="utf-8")
    return subprocess.run(
        [sys.executable, "-m", "zensical", "build", "--clean", "--strict"], cwd=ROOT
    ).returncode


def relinked(text):
    """The site has its pages in one folder, and no source files: a link to one becomes its text."""
    text = re.sub(r"""(\]\(|src=")docs/""", r"\1", text).replace("](CHANGELOG.md", "](changelog.md")
    return re.sub(r"\[([^]]+)\]\((?:\.\./|experiments/)[^)]*\)", r"\1", text)


def reference():
    sections = [
        "# Python reference",
        "Every public name, from its docstring. `help(lpmsim.NAME)` shows the same.",
    ]
    for name in sorted(lpmsim.__all__, key=str.lower):
        value = getattr(lpmsim, name)
        sections += [f"## {name}", described(name, value)]
        members = {key: getattr(value, key) for key in getattr(value, "__all__", vars(value))}
        for key, member in members.items():
            if not key.startswith("_") and not inspect.isfunction(value) and is_documented(member):
                sections += [f"### {name}.{key}", described(key, member)]
    return "\n\n".join(sections)


def is_documented(member):
    code = getattr(member, "fget", None) or getattr(member, "func", member)
    return inspect.isroutine(code) and code.__doc__ and getattr(code, "__module__", "").startswith("lpmsim")


def described(name, value):
    paragraphs = map(as_markdown, inspect.getdoc(value).split("\n\n"))
    if not inspect.isroutine(value) or not callable(value):
        return "\n\n".join(paragraphs)
    signature = inspect.signature(value)
    bare = [
        each.replace(annotation=each.empty) for each in signature.parameters.values() if each.name != "self"
    ]
    call = re.sub(r"<function \w+ at \w+>", "...", f"{name}{inspect.Signature(bare)}")
    return "\n\n".join([f"```python\n{call}\n```", *paragraphs])


def as_markdown(paragraph):
    """A docstring's paragraph is an example, a list of parameters, or prose."""
    if paragraph.startswith(">>>"):
        return f"```pycon\n{paragraph}\n```"
    entries = [_PARAMETER.fullmatch(entry) for entry in re.split(r"\n(?! )", paragraph)]
    if all(entries):
        return "\n\n".join(f"`{entry[1]}`\n:   {' '.join(entry[2].split())}" for entry in entries)
    return paragraph


if __name__ == "__main__":
    sys.exit(main())
