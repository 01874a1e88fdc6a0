"""What Python code says, apart from how it is written: fingerprints, found without running anything.

For a function in source files, a fingerprint covers every definition that it can reach by name, and
every statement that does something when its modules are imported. When in doubt, code counts.
For a function that is already compiled, the last part of this file finds its text again.

Run folders store fingerprints, so whatever changes one makes users recompute their rows.
"""

import __future__

import ast
import copy
import dis
import hashlib
import inspect
import linecache
import re
import warnings
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, takewhile
from types import CodeType
from typing import Any, NamedTuple

Dotted = tuple[str, ...]  # `np.linalg.norm` is ("np", "linalg", "norm")

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_IMPORTS = (ast.Import, ast.ImportFrom)
_FALSE_ON_IMPORT = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")
_NOT_MEANING = ("ctx", "is_lazy")  # fields of the syntax tree; Python 3.15 adds the second
_LONGEST_NAME = 16  # `from .fit import fit` would otherwise lead on to fit.fit.fit...

# Code that uses one of these can reach anything.
_LOOKUP_FUNCTIONS = {"globals", "eval", "exec", "__import__", "import_module"}
_LOOKUP_ATTRIBUTES = {"import_module", "exec_module", "run_path", "modules", "__globals__", "f_globals"}

# Libraries' functions that return something new, and change nothing else.
_HARMLESS = {
    *("estimator", "model", "task", "njit", "jit", "vectorize", "guvectorize", "partial", "cache"),
    *("lru_cache", "cached_property", "contextmanager", "dataclass", "field", "Field", "staticmethod"),
    *("classmethod", "property", "metric", "Metric", "override", "final"),
}
_SUBCLASS_HOOKS = (b"__init_subclass__", b"__subclasses__", b"metaclass")


def digest_of(parts: Iterable[str | bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        content = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(b"%d:" % len(content))
        digest.update(content)
    return digest.hexdigest()[:16]


def fingerprint(files: Mapping[str, bytes], module: Dotted, name: str) -> str:
    """Of the function `name` in `module`, whose own name and place do not count."""
    reach = _Reach(files)
    reach.follow((*module, name))
    return digest_of(reach.parts(entry=module))


def fingerprint_of_all(files: Mapping[str, bytes]) -> str:
    reach = _Reach(files)
    reach.everything()
    return digest_of(reach.parts(entry=()))


def module_of(path: str) -> Dotted:
    return tuple(path.removesuffix(".py").removesuffix("/__init__").split("/"))


def parsed(source: bytes | str) -> ast.Module | None:
    """None if it is not valid Python. Importing it reports that, with the line."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError, ValueError:
        return None


def canonical(node: Any) -> str:
    """Like `ast.dump`, without docstrings, and the same in every version of Python."""
    if isinstance(node, list):
        return f"[{','.join(canonical(item) for item in node if not _does_nothing(item))}]"
    if isinstance(node, ast.Constant):
        return hex(node.value) if type(node.value) is int else ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return "+".join(_pieces_of_string(node)) or "''"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = [x for x in ast.iter_fields(node) if x[0] not in _NOT_MEANING and x[1] not in (None, [])]
    return f"{type(node).__name__}({','.join(f'{key}={canonical(value)}' for key, value in fields)})"


def _pieces_of_string(node: ast.JoinedStr) -> Iterator[str]:
    """Versions of Python cut an f-string's text at different places."""
    for is_text, pieces in groupby(node.values, lambda piece: isinstance(piece, ast.Constant)):
        if not is_text:
            yield from map(canonical, pieces)
        elif text := "".join(vars(piece)["value"] for piece in pieces):
            yield ascii(text)


def _does_nothing(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def dotted(node: ast.AST) -> Dotted:
    """The name that `node` spells; empty if it is another kind of expression."""
    if isinstance(node, ast.Attribute) and (owner := dotted(node.value)):
        return (*owner, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


def imports_in(tree: ast.AST, package: Dotted = ()) -> Iterator[tuple[str, Dotted, Dotted]]:
    """Each import: the name that it binds, what that name means, and what is imported on the way."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                path = tuple(alias.name.split("."))
                yield alias.asname or path[0], path if alias.asname else path[:1], path
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else ()
            start += tuple(node.module.split(".")) if node.module else ()
            for alias in node.names:
                path = start if alias.name == "*" else (*start, alias.name)
                yield alias.asname or alias.name, path, path


def _outer_names(node: ast.AST) -> set[Dotted]:
    """The names in `node`, less the local variables of its functions."""
    if name := dotted(node):
        return {name}
    if isinstance(node, ast.arg) and node.annotation:  # an option's class may be named in quotes
        return _outer_names(parsed(re.sub("['\"]", "", ast.unparse(node.annotation))) or node.annotation)
    if not isinstance(node, FUNCTIONS):
        return {name for child in ast.iter_child_nodes(node) for name in _outer_names(child)}
    body: list[Any] = node.body if isinstance(node.body, list) else [node.body]
    local = {child.arg for child in ast.iter_child_nodes(node.args) if isinstance(child, ast.arg)}
    local |= {name for statement in body for name in _assigned(statement)}
    for child in ast.walk(node):
        if isinstance(child, ast.Global):
            local -= set(child.names)
        elif isinstance(child, _IMPORTS):
            local -= {bound for bound, _, _ in imports_in(child)}
    heading = [child for child in ast.iter_child_nodes(node) if child not in body]
    inside = {name for statement in body for name in _outer_names(statement) if name[0] not in local}
    return inside.union(*map(_outer_names, heading))


def _assigned(node: ast.AST) -> Iterator[str]:
    """The variables that `node` sets in the scope where it stands, apart from imports."""
    if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
        yield node.name
    elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        yield node.id
    elif not isinstance(node, (ast.Lambda, ast.comprehension)):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)


def looks_up_names(tree: ast.AST) -> bool:
    return any(
        (isinstance(node, ast.Name) and node.id in _LOOKUP_FUNCTIONS)
        or (isinstance(node, ast.Attribute) and node.attr in _LOOKUP_ATTRIBUTES)
        or (isinstance(node, ast.alias) and node.name in _LOOKUP_ATTRIBUTES)
        or (isinstance(node, ast.Call) and dotted(node.func) in (("vars",), ("locals",)) and not node.args)
        for node in ast.walk(tree)
    )


def _calls_its_argument(function: ast.FunctionDef, depth: int) -> bool:
    """Whether a decorator runs what it decorates at once. One with arguments does so a level deeper."""
    parameters = {(each.arg,) for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    return any(
        depth and _calls_its_argument(statement, depth - 1)
        if isinstance(statement, ast.FunctionDef)
        else any(isinstance(x, ast.Call) and dotted(x.func) in parameters for x in ast.walk(statement))
        for statement in function.body
    )


def statements_on_import(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """A module's statements, with one import in each, less the blocks for a script or a type checker."""
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) in _FALSE_ON_IMPORT:
            yield from statements_on_import(node.orelse)
        elif isinstance(node, _IMPORTS):
            yield from (copy.replace(node, names=[alias]) for alias in node.names)
        elif not _does_nothing(node):
            yield node


@dataclass
class _Statement:
    node: ast.stmt
    text: str
    binds: set[str]
    counts: bool = False
    only_defines: bool = False


class _Module:
    def __init__(self, path: str, source: bytes) -> None:
        self.name = module_of(path)
        self.package = tuple(path.split("/")[:-1])
        tree = parsed(source) or ast.Module([ast.Assert(ast.Constant(b"\n".join(source.splitlines())))], [])
        self.statements: list[_Statement] = []
        self.imports: dict[str, set[Dotted]] = defaultdict(set)  # wherever in the file they stand
        self.defined: dict[str, list[ast.stmt]] = defaultdict(list)
        for node in statements_on_import(tree.body):
            imports = list(imports_in(node, self.package))
            binds = {imports[0][0]} if isinstance(node, _IMPORTS) else set(_assigned(node))
            text = f"import {imports[0][:2]}" if isinstance(node, _IMPORTS) else canonical(node)
            self.statements.append(_Statement(node, text, binds))
            for bound, meaning, _ in imports:
                self.imports[bound].add(meaning)
            for name in _assigned(node):
                self.defined[name].append(node)

    def parts(self) -> Iterator[str]:
        """What counts, in the order of the file where that can matter."""
        counted = [statement for statement in self.statements if statement.counts]
        distinct = {statement.text: statement for statement in counted}.values()
        times_bound = Counter(name for statement in distinct for name in statement.binds)

        def movable(statement: _Statement) -> bool:
            once = all(times_bound[name] == 1 for name in statement.binds)
            return statement.only_defines and once and "*" not in self.imports

        for can_move, statements in groupby(counted, movable):
            texts = [statement.text for statement in statements]
            yield from sorted(set(texts)) if can_move else texts


class _Reach:
    """Marks the statements that count."""

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self._files = files
        self._paths = {module_of(path): path for path in sorted(files) if path.endswith(".py")}
        self._modules: dict[Dotted, _Module] = {}
        self._imported: set[Dotted] = set()
        self._used: set[tuple[Dotted, Dotted]] = set()
        self._waiting: list[tuple[_Module, _Statement]] = []
        self._subclasses_matter = any(hook in text for text in files.values() for hook in _SUBCLASS_HOOKS)

    def follow(self, path: Dotted) -> None:
        """Count what an absolute name means. A module that is used as a value counts whole."""
        self._import(path)
        for length in range(1, len(path)):
            if path[:length] in self._paths:
                self._use(self._module(path[:length]), path[length:])
        for name in self._paths:
            if name[: len(path)] == path:
                self._import(name)
                module = self._module(name)
                self._waiting += [(module, statement) for statement in module.statements]
                for bound in module.imports:
                    self._use(module, (bound,))

    def everything(self) -> None:
        self.follow(())

    def parts(self, entry: Dotted) -> Iterator[str]:
        while self._waiting:
            self._count(*self._waiting.pop())
        for name in sorted(self._imported, key=lambda name: (name != entry, name)):
            if parts := list(self._module(name).parts()):
                yield from ["" if name == entry else ".".join(name), digest_of(parts)]
        for path, content in sorted(self._files.items()):
            if content and not path.endswith(".py"):  # compiled code
                yield digest_of([path, content])

    def _module(self, name: Dotted) -> _Module:
        if name not in self._modules:
            self._modules[name] = _Module(self._paths[name], self._files[self._paths[name]])
        return self._modules[name]

    def _import(self, path: Dotted) -> None:
        for name in (path[:length] for length in range(1, len(path) + 1)):
            if name in self._paths and name not in self._imported:
                self._imported.add(name)
                module = self._module(name)
                for statement in module.statements:
                    statement.only_defines = self._only_defines(module, statement.node)
                    if not statement.only_defines or "__getattr__" in statement.binds:
                        self._waiting.append((module, statement))
                    elif isinstance(statement.node, _IMPORTS) and not getattr(statement.node, "is_lazy", 0):
                        self._run_imports(module, statement.node)

    def _run_imports(self, module: _Module, node: ast.stmt) -> None:
        for _, _, path in imports_in(node, module.package):
            self._import(path)

    def _use(self, module: _Module, name: Dotted) -> None:
        name = name[:_LONGEST_NAME]
        if (module.name, name) in self._used:
            return
        self._used.add((module.name, name))
        if name[0] == "__dict__":
            self.follow(module.name)
        self._waiting += [(module, each) for each in module.statements if name[0] in each.binds]
        for meaning in module.imports.get(name[0], ()):
            self.follow(meaning + name[1:])
        for starred in module.imports.get("*", ()):
            self.follow(starred + name)

    def _count(self, module: _Module, statement: _Statement) -> None:
        if statement.counts:
            return
        statement.counts = True
        self._run_imports(module, statement.node)
        for name in _outer_names(statement.node):
            self._use(module, name)
        if looks_up_names(statement.node):
            self.everything()

    def _only_defines(self, module: _Module, node: ast.stmt) -> bool:
        """Whether all that `node` does is to bind a name, so that it matters only to that name's users."""
        if isinstance(node, ast.ImportFrom):
            return node.module != "__future__" and node.names[0].name != "*"
        if isinstance(node, (ast.Assign, ast.AnnAssign)):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            return all(isinstance(name, ast.Name) for name in targets) and self._harmless(module, node.value)
        if isinstance(node, ast.FunctionDef):
            harmless = all(self._harmless(module, x) for x in [*node.args.defaults, *node.args.kw_defaults])
        elif isinstance(node, ast.ClassDef):
            harmless = all(self._only_defines(module, member) for member in node.body)
            harmless &= not self._subclasses_matter and all(self._harmless(module, x) for x in node.bases)
        else:
            return isinstance(node, (ast.Import, ast.TypeAlias)) or _does_nothing(node)
        return harmless and all(self._only_wraps(module, decorator) for decorator in node.decorator_list)

    def _harmless(self, module: _Module, node: ast.AST | None) -> bool:
        """Whether evaluating an expression changes nothing."""
        if node is None or isinstance(node, ast.Lambda):
            return True
        if isinstance(node, ast.Call) and not self._is_harmless_function(module, dotted(node.func)):
            return False
        if isinstance(node, (ast.NamedExpr, ast.Starred, ast.comprehension)):  # these can use up an iterator
            return False
        return all(self._harmless(module, child) for child in ast.iter_child_nodes(node))

    def _is_harmless_function(self, module: _Module, name: Dotted) -> bool:
        return bool(name) and name[-1] in _HARMLESS and not self._is_own(module, name)

    def _is_own(self, module: _Module, name: Dotted) -> bool:
        origins = {meaning[:1] for meaning in module.imports.get(name[0]) or module.imports.get("*", set())}
        return name[0] in module.defined or any(path[:1] in origins for path in self._paths)

    def _only_wraps(self, module: _Module, decorator: ast.expr) -> bool:
        """A decorator of the user's own that touches nothing else of theirs cannot keep a registry."""
        name = dotted(decorator.func if isinstance(decorator, ast.Call) else decorator)
        if self._is_harmless_function(module, name):
            return not isinstance(decorator, ast.Call) or self._harmless(module, decorator)
        if not name or _outer_names(decorator) != {name}:
            return False
        for path in [
            module.name + name,
            *(meaning + name[1:] for meaning in module.imports.get(name[0], ())),
        ]:
            home = self._module(path[:-1]) if path[:-1] in self._paths else None
            if home and (definitions := home.defined.get(path[-1])):
                return not any(
                    not isinstance(node, ast.FunctionDef)
                    or looks_up_names(node)
                    or _calls_its_argument(node, depth=isinstance(decorator, ast.Call))
                    or any(isinstance(child, ast.Global) for child in ast.walk(node))
                    or any(self._is_own(home, used) for used in _outer_names(node))
                    for node in definitions
                )
        return False


# Code that is already compiled


class FunctionText(NamedTuple):
    text: str  # the top-level statement that holds a function, on its own lines of an otherwise empty file
    flags: int
    place: tuple[int, int]  # the function's first line, and its turn among those that start there
    fingerprint: str


def source_of(code: CodeType) -> FunctionText | None:
    """The text that compiles to `code`. None if it is lost, or has been edited since."""
    line, flags = code.co_firstlineno, code.co_flags & __future__.annotations.compiler_flag
    for lines in _texts_of(code):
        for statement in _top_level("".join(lines)):
            first, last = _first_line(statement), statement.end_lineno or 0
            for turn, node in enumerate(_functions_on_line(statement, line) if first <= line <= last else []):
                text, place = "\n" * (first - 1) + "".join(lines[first - 1 : last]), (line, turn)
                with suppress(SyntaxError, LookupError):
                    if _instructions(compiled_function(text, "", flags, place)) == _instructions(code):
                        return FunctionText(
                            text, flags, place, digest_of([_heading(code), canonical(node.body)])
                        )
    return None


def code_fingerprint(code: CodeType) -> str:
    """Without the text it comes from the bytecode, which holds for one version of Python."""
    return source.fingerprint if (source := source_of(code)) else digest_of(_instructions(code))


def compiled_function(text: str, file: str, flags: int, place: tuple[int, int]) -> CodeType:
    """The code of one function in `text`, none of which is run."""
    line, turn = place
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(text)
        rivals = _functions_on_line(tree, line)
        node = rivals.pop(turn)
        for rival in rivals:  # lambdas on one line can be told apart in no other way
            if (
                isinstance(node, ast.Lambda)
                and isinstance(rival, ast.Lambda)
                and rival not in ast.walk(node.body)
            ):
                rival.lineno, rival.end_lineno = line + 1, line + 2
        module = compile(tree, file, "exec", flags, dont_inherit=True)
    for code in nested_code(module):
        if (code.co_name, code.co_firstlineno) == (getattr(node, "name", "<lambda>"), line):
            return code
    raise LookupError(f"no function starts on line {line}")


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from nested_code(constant) if isinstance(constant, CodeType) else ()


def global_names(code: CodeType) -> tuple[set[Dotted], set[str]]:
    """The globals that `code` reads, and the modules that it imports, with "" for a relative import."""
    names, modules = set(), set()
    for steps in map(_steps, nested_code(code)):
        for at, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                dots = takewhile(lambda x: x.opname == "LOAD_ATTR", steps[at + 1 :])
                names.add((step.argval, *(dot.argval for dot in dots)))
            elif step.opname == "IMPORT_NAME":
                modules.add("" if steps[at - 2].argval else step.argval)
    return names, modules


def _texts_of(code: CodeType) -> Iterator[list[str]]:
    yield linecache.getlines(code.co_filename)  # notebooks put their cells there too
    linecache.checkcache(code.co_filename)
    yield linecache.getlines(code.co_filename)
    yield vars(linecache)["_getlines_from_code"](code)  # from Python's own prompt, or `python -c`


@lru_cache(maxsize=16)
def _top_level(text: str) -> list[ast.stmt]:
    return tree.body if (tree := parsed(text)) else []


def _first_line(node: Any) -> int:
    return min(each.lineno for each in [node, *getattr(node, "decorator_list", [])])


def _functions_on_line(tree: ast.AST, line: int) -> list[Any]:
    return [node for node in ast.walk(tree) if isinstance(node, FUNCTIONS) and _first_line(node) == line]


def _steps(code: CodeType) -> list[dis.Instruction]:
    """Less those that depend on the layout of the text, or on what else was compiled with it."""
    return [x for x in dis.get_instructions(code) if x.opname not in ("NOP", "PUSH_NULL", "EXTENDED_ARG")]


def _heading(code: CodeType) -> str:
    counts = code.co_argcount, code.co_posonlyargcount, code.co_flags & inspect.CO_COROUTINE
    return ascii([tuple(inspect.getargs(code)), counts, code.co_freevars])


def _instructions(code: CodeType) -> list[str]:
    steps, listing = _steps(code), [_heading(code)]
    offsets = [step.offset for step in steps]
    for step in steps:
        value = code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval
        if step.opcode in dis.hasjrel:
            value = bisect_left(offsets, value)
        elif isinstance(value, (CodeType, frozenset)):
            value = _instructions(value) if isinstance(value, CodeType) else sorted(map(ascii, value))
        listing.append(f"{step.opname} {value!a}")
    handlers = vars(dis.Bytecode(code))["exception_entries"]
    return [*listing, ascii([[bisect_left(offsets, at) for at in handler[:3]] for handler in handlers])]
