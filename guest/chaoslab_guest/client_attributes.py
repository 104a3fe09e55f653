"""Finds what a client sets on the modules and classes that its copies share, and keeps it apart."""

import dis
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, ModuleType
from typing import Any

Attribute = tuple[Any, str]  # a module or a class, and a name

_ABSENT = object()
_IMMUTABLE = 1 << 8  # among a class's flags
_watched: list[tuple[Any, Any, dict[str, object]]] = []  # an owner, its names, and a copy of them
_originals: dict[Attribute, object] = {}  # of those that a client is known to set


def watch(modules: Iterable[object]) -> None:
    """Takes these modules, and their classes, to be untouched as they are now."""
    for module in modules:
        if not isinstance(module, ModuleType):
            continue
        names = vars(module)
        package = str(names.get("__name__")).partition(".")[0]
        if package == "chaoslab_guest":
            continue
        _watched.append((module, names, names.copy()))
        if "__path__" in names or package == names.get("__name__"):  # so its classes are public
            classes = [each for each in names.values() if issubclass(type(each), type)]
            mutable = [each for each in classes if not each.__flags__ & _IMMUTABLE]
            _watched.extend((each, vars(each), vars(each).copy()) for each in mutable)


def find_new(code: Iterable[CodeType]) -> list[str]:
    """Names the attributes that `code` has newly set. From now on they are swapped."""
    found = []
    for owner, names, before in _watched:
        with suppress(Exception):  # some values refuse to be compared
            if names == before:
                continue
        for name in sorted(names.keys() | before.keys(), key=str):
            old, new = before.get(name, _ABSENT), names.get(name, _ABSENT)
            if old is new or (owner, name) in _originals:
                continue
            if not _is_bookkeeping(name, old, new) and any(_may_set(each, name) for each in code):
                _originals[owner, name] = old
                found.append(f"{owner.__name__}.{name}")
        before.clear()
        before.update(names)
    return found


def swap(values: dict[Attribute, object]) -> dict[Attribute, object]:
    """Puts one life's values in place, and gives those that were there."""
    replaced = {}
    for (owner, name), original in _originals.items():
        now = replaced[owner, name] = vars(owner).get(name, _ABSENT)
        wanted = values.get((owner, name), original)
        if wanted is not now:
            delattr(owner, name) if wanted is _ABSENT else setattr(owner, name, wanted)
    return replaced


def _is_bookkeeping(name: object, old: object, new: object) -> bool:
    """Whether it is such as Python adds by itself: a submodule, or `__annotations__`."""
    if isinstance(new, ModuleType):
        return old is _ABSENT and new.__name__.endswith(f".{name}")
    return name in ("__annotations__", "__slotnames__", "__warningregistry__", "__doc__")


def _may_set(module: CodeType, name: str) -> bool:
    """Libraries change their own globals too, but by names that a client's code does not set."""
    for code in _within(module):
        if name in [each for each in code.co_consts if isinstance(each, str)]:  # as for `setattr`
            return True
        if name in code.co_names and any(
            each.opname in ("STORE_ATTR", "DELETE_ATTR") and each.argval == name
            for each in dis.get_instructions(code)
        ):
            return True
    return False


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)
