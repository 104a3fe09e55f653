"""Ways to change the interpreter and its libraries under a user's code."""

import gc
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

_patches: dict[str, list[Callable[[Any], object]]] = {}


def module_globals() -> Iterator[tuple[dict[str, Any], str, Any]]:
    """Each global of every loaded module but ours: the module's names, its name, and its value."""
    for name, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and not name.startswith(("chaoslab_guest", "__main__")):
            names = vars(module)
            yield from ((names, key, value) for key, value in list(names.items()))


def replace_functions(replacements: Mapping[Any, object]) -> None:
    """Swaps functions or classes in every loaded module, under whatever name it imported them."""
    for names, key, value in module_globals():
        if type(value) in (BuiltinFunctionType, FunctionType, type) and value in replacements:
            names[key] = replacements[value]


def set_on_builtin_type(cls: type, name: str, value: object) -> None:
    """`setattr` for a type written in C. It does not work for special methods."""
    gc.get_referents(cls.__dict__)[0][name] = value
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


def after_import(name: str, patch: Callable[[Any], object]) -> None:
    """Calls `patch` with a module, now if it is loaded, or else as soon as it is."""
    if name in sys.modules:
        patch(sys.modules[name])
        return
    if not _patches:
        sys.meta_path.insert(0, _PatchingFinder())
    _patches.setdefault(name, []).append(patch)


class _PatchingFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _patches:
            return None
        for finder in sys.meta_path:
            if finder is not self and (spec := finder.find_spec(name, path, target)):
                if spec.loader:
                    spec.loader = _PatchingLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return None


class _PatchingLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        for patch in _patches[module.__spec__.name]:
            patch(module)
