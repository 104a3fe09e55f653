"""Gives each life of a client its own modules, installed or not. Their code is compiled once.

All lives share the packages that hold none of an app's state, and those that have compiled code.
"""

import importlib
import importlib.util
import sys
from collections.abc import Collection
from importlib.machinery import EXTENSION_SUFFIXES, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from chaoslab_guest import client_attributes, guards, host, ordering
from chaoslab_guest.client_packages import holds_no_state

unknown_compiled: list[str] = []  # packages that are shared, though they may hold an app's state

_machinery: Any = sys.modules["_frozen_importlib"]
_shared: set[str] = set()
_compiled_packages: set[str] = set()
_code: dict[str, CodeType] = {}  # by file, of the modules that each life runs for itself
_libraries_under_way: list[str] = []  # imports of packages that hold no state


class Imports(NamedTuple):
    """What one life has imported for itself."""

    modules: dict[str, ModuleType]
    locks: dict[str, object]  # of the imports that it is in the middle of


def install() -> None:
    for name, module in sys.modules.items():
        if _is_compiled(module):
            _compiled_packages.add(name.partition(".")[0])
    _share_new()
    take_out()  # what the lab, or a shared package, has imported for its own use
    find_and_load = _machinery._find_and_load
    _machinery._find_and_load = lambda name, import_: _find_and_load(find_and_load, name, import_)
    get_code = SourceFileLoader.get_code

    def get_code_once(loader: SourceFileLoader, name: str) -> CodeType | None:
        code = _code.get(loader.path) or get_code(loader, name)
        if code and not _libraries_under_way:
            _code[loader.path] = code
        return code

    SourceFileLoader.get_code = get_code_once  # type: ignore[method-assign, assignment]


def compiled_code() -> Collection[CodeType]:
    return _code.values()


def bring_in(imports: Imports) -> None:
    sys.modules.update(imports.modules)
    _machinery._module_locks.update(imports.locks)


def take_out() -> Imports:
    """Removes the running life's own imports, and gives them."""
    locks = _machinery._module_locks
    return Imports(
        {name: sys.modules.pop(name) for name in sys.modules.keys() - _shared},
        {name: locks.pop(name) for name in list(locks) if not holds_no_state(name)},
    )


def load(file: Path) -> ModuleType:
    """Imports the client for the guest that is running, or else stops the run."""
    try:
        module = _import(file)
    except BaseException as error:
        advice = (
            f"\nThat was in {sys.executable}. If the client has an interpreter of its own, name it "
            "as `python` beside `client`."
        ) * isinstance(error, ModuleNotFoundError)
        host.stop(f"{file.name} failed as it was imported.\n{host.user_traceback(error)}{advice}")
    ordering.hash_own_classes_by_number()
    return module


def _import(file: Path) -> ModuleType:
    """As part of its package, if it is in one, so that relative imports work."""
    root, packages = file.parent, list[str]()
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, packages = root.parent, [root.name, *packages]
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    name = ".".join(packages if file.stem == "__init__" else [*packages, file.stem])
    if packages:
        return importlib.import_module(name)
    name = "__client__" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _find_and_load(find_and_load: Any, name: str, import_: object) -> Any:
    if name in sys.modules:
        return find_and_load(name, import_)
    if holds_no_state(name) and not _is_own_package(name):
        _libraries_under_way.append(name)
        try:
            return find_and_load(name, import_)
        finally:
            _libraries_under_way.remove(name)
            if not _libraries_under_way:
                _share_new()
    module, package = find_and_load(name, import_), name.partition(".")[0]
    if _is_compiled(module) and package not in _compiled_packages:
        _compiled_packages.add(package)
        if not _libraries_under_way:
            unknown_compiled.append(package)
    if package in _compiled_packages:
        _shared.update(_new_shared())
    return module


def _share_new() -> None:
    names = _new_shared()
    _shared.update(names)
    client_attributes.watch(sys.modules[name] for name in names)


def _new_shared() -> list[str]:
    return [name for name in sorted(sys.modules.keys() - _shared) if _is_shared(name)]


def _is_shared(name: str) -> bool:
    module = sys.modules[name]
    if _is_compiled(module) or name == "__main__":
        return True
    is_library = holds_no_state(name) or name.partition(".")[0] in _compiled_packages
    return is_library and not guards.is_own(_file_of(module))


def _is_own_package(name: str) -> bool:
    """Whether the user's own code has taken a library's name."""
    package = name.partition(".")[0]
    if package in sys.modules:
        return guards.is_own(_file_of(sys.modules[package]))
    spec = importlib.util.find_spec(package)
    return bool(spec and spec.has_location and guards.is_own(str(spec.origin)))


def _is_compiled(module: object) -> bool:
    return _file_of(module).endswith(tuple(EXTENSION_SUFFIXES))


def _file_of(module: object) -> str:
    return getattr(module, "__dict__", {}).get("__file__") or "<none>"
