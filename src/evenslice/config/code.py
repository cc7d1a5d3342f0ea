"""Hashes and loads the user's own code, which a config refers to as `module:name`."""

import ast
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from importlib.machinery import PathFinder
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

from evenslice.errors import EvensliceError, suggestion
from evenslice.store.keys import key_of

Definition = ast.FunctionDef | ast.ClassDef
# The references that this process has loaded.
_loaded: set[str] = set()
# By module name: the import root, and the source that this process imported from it.
_imported: dict[str, tuple[Path, bytes]] = {}
# The state of the contexts `pinned`, `unpacked` and `allowing_only`.
_pinned: dict[str, str] = {}
_unpacked: list[str] = []
_allowed: ContextVar[Collection[str] | None] = ContextVar("allowed", default=None)


class UntrustedCode(Exception):
    """Code that was not allowed would have run. The arguments name it."""


def is_reference(name: str) -> bool:
    return ":" in name


def reference_digest(reference: str) -> str:
    """Hash a definition, what it uses in its file, and the local modules that the file imports.

    Other definitions in the file do not count, so editing one retrains only its own arms.
    """
    used, _, (_, *imported) = _definition(reference)
    return key_of([ast.dump(node) for node in used], [ast.dump(_parse(p)) for p in imported])


def statements_of(reference: str) -> list[ast.stmt]:
    """Return the definition's statement, and those that it uses in its file."""
    return _definition(reference)[0]


def sources_of(*references: str) -> dict[str, str]:
    """Return the source that `reference_digest` hashes, by file name and without comments."""
    # By file: where each statement that is needed begins. Several definitions may share a file.
    needed: dict[tuple[Path, Path], set[tuple[int, int]]] = defaultdict(set)
    for reference in references:
        used, root, (path, *imported) = _definition(reference)
        needed[root, path].update(map(_start, used))
        for other in imported:
            needed[root, other].update(map(_start, _parse(other).body))
    return {
        str(path.relative_to(root)): ast.unparse(
            ast.Module([one for one in _parse(path).body if _start(one) in starts], [])
        )
        for (root, path), starts in needed.items()
    }


def is_in_working_folder(references: Collection[str], sources: Mapping[str, str]) -> bool:
    """Whether the working folder's own files define these references with exactly this source."""
    try:
        is_local = all(_definition(reference)[1] == Path.cwd() for reference in references)
        return is_local and sources_of(*references) == sources
    except EvensliceError:
        return False


@contextmanager
def allowing_only(references: Collection[str]) -> Iterator[None]:
    """In this context, loading any other `module:name` raises `UntrustedCode`."""
    token = _allowed.set(references)
    try:
        yield
    finally:
        _allowed.reset(token)


@contextmanager
def unpacked(sources: Mapping[str, str]) -> Iterator[None]:
    """In this context, `module:name` loads from these sources, hiding modules of the same name."""
    if not sources:
        yield
        return
    tops = {Path(name).parts[0].removesuffix(".py") for name in sources}

    def set_aside() -> dict[str, ModuleType]:
        return {n: sys.modules.pop(n) for n in list(sys.modules) if n.partition(".")[0] in tops}

    with TemporaryDirectory(prefix="evenslice-") as folder:
        for name, text in sources.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        hidden_modules = set_aside()
        _unpacked.append(folder)
        sys.path.insert(0, folder)
        try:
            yield
        finally:
            sys.path.remove(_unpacked.pop())
            set_aside()
            sys.modules.update(hidden_modules)


def _definition(reference: str) -> tuple[list[ast.stmt], Path, list[Path]]:
    """The statements that a definition uses, its import root, and its files (its own first)."""
    module, _, name = reference.partition(":")
    path = _find(module, [str(Path.cwd()), *sys.path])
    if path is None:
        if module.endswith(".py"):
            raise EvensliceError(f'leave out ".py": write {module.removesuffix(".py")}:{name}.')
        raise EvensliceError(f'there is no module "{module}". Put {module}.py in this folder.')
    body = _parse(path).body
    names = {bound for statement in body for bound in _bound_names(statement)}
    if name not in names:
        raise EvensliceError(f'{path.name} does not define "{name}". {suggestion(name, names)}')
    used = _reachable(body, name)
    module_path = path.parent if path.name == "__init__.py" else path
    root = module_path.parents[module.count(".")]
    return used, root, [path, *sorted(_local_imports(path, used, root, {path}))]


def load_reference(reference: str) -> Any:
    if (allowed := _allowed.get()) is not None and reference not in allowed:
        raise UntrustedCode(reference)
    module, _, name = reference.partition(":")
    if _unpacked:
        return getattr(import_module(module), name)
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    _drop_edited_modules(reference)
    _loaded.add(reference)
    _refuse_if_edited(reference, reference_digest(reference))
    # Python validates a .pyc by the source's size and mtime in whole seconds, so after a quick edit
    # it could run stale code.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return getattr(import_module(module), name)
    finally:
        sys.dont_write_bytecode = writes_bytecode
        _refuse_if_edited(reference, reference_digest(reference))


def _drop_edited_modules(reference: str) -> None:
    """If a file of this definition has changed, have the modules of its folder imported afresh."""
    _, root, files = _definition(reference)
    names = (".".join(file.relative_to(root).with_suffix("").parts) for file in files)
    sources = {
        name.removesuffix(".__init__"): (root, file.read_bytes())
        for name, file in zip(names, files, strict=True)
    }
    edited = {
        _imported[name][0] for name, now in sources.items() if _imported.get(name, now) != now
    }
    for name in [name for name, (folder, _) in _imported.items() if folder in edited]:
        del _imported[name]
        sys.modules.pop(name, None)
    _imported.update(sources)


def changed_since(digests: Mapping[str, str]) -> list[str]:
    """The definitions whose source no longer has this hash."""
    return [name for name, digest in digests.items() if reference_digest(name) != digest]


@contextmanager
def pinned(digests: Mapping[str, str]) -> Iterator[None]:
    """In this context, code that no longer has these hashes is an error.

    Otherwise an edit during a run would store new results under the old code's keys.
    """
    _pinned.update(digests)
    try:
        yield
        # A function may import a module long after it was loaded.
        for reference in _pinned.keys() & _loaded:
            _refuse_if_edited(reference, reference_digest(reference))
    finally:
        _pinned.clear()


def _refuse_if_edited(reference: str, digest: str) -> None:
    if _pinned.get(reference, digest) != digest:
        raise EvensliceError(f"{reference} was edited during the run. Run again.")


def _find(module: str, roots: list[str]) -> Path | None:
    """Locate a module's file without importing it, since that could import torch."""
    origin = None
    for part in module.split("."):
        spec = PathFinder.find_spec(part, roots)
        if spec is None:
            return None
        origin, roots = spec.origin, list(spec.submodule_search_locations or [])
    return Path(origin) if origin and origin.endswith(".py") else None


def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except SyntaxError as error:
        raise EvensliceError(f"{path.name}, line {error.lineno}: {error.msg}.") from None


def _start(statement: ast.stmt) -> tuple[int, int]:
    return statement.lineno, statement.col_offset


def _bound_names(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, Definition):
        yield statement.name
        return
    for node in ast.walk(statement):
        if isinstance(node, ast.alias):
            yield node.asname or node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _reachable(body: list[ast.stmt], name: str) -> list[ast.stmt]:
    """Return the file's top-level statements, without the definitions that `name` never uses."""
    names = {name}
    while True:
        used = [s for s in body if not isinstance(s, Definition) or s.name in names]
        found = {n.id for s in used for n in ast.walk(s) if isinstance(n, ast.Name)}
        if found <= names:
            return used
        names |= found


def _local_imports(path: Path, body: list[ast.stmt], root: Path, seen: set[Path]) -> Iterator[Path]:
    if root.name == "site-packages":
        return
    for node in (node for statement in body for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            base, modules = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1] if node.level else root
            prefix = [node.module] if node.module else []
            modules = [*prefix, *(".".join([*prefix, alias.name]) for alias in node.names)]
        else:
            continue
        for found in filter(None, (_find(module, [str(base)]) for module in modules)):
            if found not in seen:
                seen.add(found)
                yield found
                yield from _local_imports(found, _parse(found).body, root, seen)
