"""A MkDocs hook: the README and the changelog as pages, and the Python reference from the docstrings."""

import inspect
import re
from pathlib import Path

from mkdocs.structure.files import File

import lpmsim

ROOT = Path(__file__).parents[1]
_PARAMETER = re.compile(r"(\w+(?:, \w+)*): (.*)", re.DOTALL)


def on_files(files, config):
    pages = {
        "index.md": (ROOT / "README.md").read_text(encoding="utf-8"),
        "changelog.md": (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"),
        "reference.md": reference(),
    }
    for name, text in pages.items():
        text = re.sub(r"""(\]\(|src=")docs/""", r"\1", text).replace("](CHANGELOG.md", "](changelog.md")
        files.append(File.generated(config, name, content=text))
    return files


def on_page_markdown(markdown, **_):
    """The site holds no source files, so a link to one becomes its path."""
    return re.sub(r"\[([^]]+)\]\((?:\.\./|experiments/)[^)]*\)", r"\1", markdown)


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
