"""Checks the settings of a user's own code against its source, since importing it loads torch."""

import ast
from collections.abc import Collection

from evenslice.config.code import statements_of
from evenslice.errors import EvensliceError, suggestion

# A way to unlearn takes the network, the forgotten rows and the kept ones before its settings.
UNLEARNING_ARGUMENTS = 3


def check_own_settings(reference: str, given: Collection[str]) -> None:
    """Refuse unknown and missing settings. What the source cannot show is let through."""
    settings = _settings_of(reference)
    if settings is None:
        return
    for key in given:
        if key not in settings:
            raise EvensliceError(f'{reference} has no setting "{key}". {suggestion(key, settings)}')
    for key, is_required in settings.items():
        if is_required and key not in given:
            raise EvensliceError(f'{reference} has no default for "{key}". Give it a value.')


def _settings_of(reference: str) -> dict[str, bool] | None:
    """Map each setting to whether it is required. None if the source alone does not show that."""
    name = reference.partition(":")[2]
    named = [one for one in statements_of(reference) if getattr(one, "name", None) == name]
    definition = named[-1] if named else None
    if isinstance(definition, ast.FunctionDef):
        return _keywords(definition, UNLEARNING_ARGUMENTS)
    return _of_class(definition) if isinstance(definition, ast.ClassDef) else None


def _keywords(function: ast.FunctionDef, skipped: int) -> dict[str, bool] | None:
    arguments = function.args
    if arguments.kwarg or function.decorator_list:
        return None
    positional = [*arguments.posonlyargs, *arguments.args]
    required = len(positional) - len(arguments.defaults)
    found = {one.arg: at < required for at, one in enumerate(positional) if at >= skipped}
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    return found | {one.arg: default is None for one, default in keywords}


def _of_class(kind: ast.ClassDef) -> dict[str, bool] | None:
    decorators = [_last_name(one) for one in kind.decorator_list]
    if decorators not in ([], ["dataclass"]):
        return None
    for member in kind.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return _keywords(member, skipped=1)
    if [_last_name(base) for base in kind.bases] != ["Method"]:
        return None
    fields = [one for one in kind.body if isinstance(one, ast.AnnAssign)] if decorators else []
    return {
        ast.unparse(one.target): one.value is None
        for one in fields
        if _last_name(one.annotation) not in {"ClassVar", "KW_ONLY"}
    }


def _last_name(node: ast.expr) -> str:
    """Return `dataclass` for `dataclasses.dataclass(frozen=True)`."""
    return ast.unparse(node).partition("(")[0].partition("[")[0].rpartition(".")[2]
