"""Gives each copy of a client its own modules, while all share the libraries that are installed.

A guest's own modules are in `sys.modules` only during its steps.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from chaoslab_guest import guards, host, ordering

_own: dict[host.Guest, dict[str, ModuleType]] = {}
_shared: set[str] = set()
_own_places: set[str] = set()  # the client's file or package, even if that is installed


def install() -> None:
    _shared.update(sys.modules)
    host.before_step.append(_bring_in)
    host.after_step.append(_take_out)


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
    _own_places.add(f"{root / packages[0]}" if packages else str(file))
    if packages:
        return importlib.import_module(name)
    name = "__client__" if name in sys.modules else name
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec
    assert spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _bring_in() -> None:
    sys.modules.update(_own.get(host.current(), ()))


def _take_out() -> None:
    own = _own.setdefault(host.current(), {})
    if len(sys.modules) != len(_shared) + len(own):
        _shared.intersection_update(sys.modules)
        for name in [name for name in sys.modules if name not in _shared]:
            if _is_own(sys.modules[name]):
                own[name] = sys.modules[name]
            else:
                _shared.add(name)
    for name in own:
        sys.modules.pop(name, None)


def _is_own(module: object) -> bool:
    """Whether it is Python source from outside the installed libraries."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None:
        return False
    if spec.has_location:
        places = [spec.origin] * spec.origin.endswith(".py")
    else:  # a folder with no __init__.py. Its parent package may have been taken out already.
        places = getattr(spec.submodule_search_locations, "_path", [])
    return any(guards.is_own(each) or each.startswith(tuple(_own_places)) for each in places)
