"""Finds the ASGI app that `module:name` names, or says why it cannot be served."""

import difflib
import importlib
import inspect
import pkgutil
import sys
from typing import Any, NoReturn

from chaoslab_guest import host

_GO_LIVE = "Use the live engine: start it yourself, and put `base_url` in place of `app`."


def load_application(entry: str) -> Any:
    module, _, name = entry.partition(":")
    found = _look_up(_import(module), module, name)
    if _takes(found, 0) and not _is_asgi(found):
        found = _call_factory(entry, found)
    _check(entry, found)
    return found


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except SystemExit as error:
        problem = f"{name} called sys.exit({error.code!r}) as it was imported."
        host.stop(f"{problem}\n{host.user_traceback(error)}")
    except BaseException as error:
        missing = error.name if isinstance(error, ModuleNotFoundError) else None
        if missing and f"{name}.".startswith(f"{missing}."):
            _stop_for_no_module(missing)
        advice = (
            f"\nThat was in {sys.executable}. If the app has an interpreter of its own, name it "
            "as `python` in the target file."
        )
        problem = f"{name} failed as it was imported.\n{host.user_traceback(error)}"
        host.stop(problem + advice if missing else problem)


def _stop_for_no_module(name: str) -> NoReturn:
    package, dot, last = name.rpartition(".")
    folders = list(getattr(sys.modules[package], "__path__", ())) if package else sys.path[:1]
    names = [package + dot + module.name for module in pkgutil.iter_modules(folders)]
    near = [package] if last == "py" else difflib.get_close_matches(name, names)
    host.stop(f"There is no module {name} in {sys.path[0]}.{_suggest(near)}")


def _look_up(found: Any, module: str, name: str) -> Any:
    passed = f"{module}:"
    for part in name.removesuffix("()").split("."):
        if not hasattr(found, part):
            members = getattr(found, "__dict__", {})
            apps = [key for key, value in members.items() if _is_asgi(value)]
            near = apps or difflib.get_close_matches(part, dir(found))
            problem = f"{passed[:-1]} has nothing named {part!r}."
            host.stop(problem + _suggest([passed + key for key in near]))
        found = getattr(found, part)
        passed += f"{part}."
    return found


def _call_factory(entry: str, factory: Any) -> Any:
    if inspect.iscoroutinefunction(factory):
        host.stop(f"{entry} is an async function. Uvicorn takes an app, or a plain factory of one.")
    try:
        return factory()
    except BaseException as error:
        host.stop(f"The factory {entry} failed.\n{host.user_traceback(error)}")


def _check(entry: str, app: Any) -> None:
    if any(cls.__module__.startswith("quart_trio") for cls in type(app).__mro__):
        host.stop(f"{entry} is written for Trio, and the virtual clock runs asyncio. {_GO_LIVE}")
    if _is_asgi(app):
        return
    if _takes(app, 2):
        host.stop(
            f"{entry} is a WSGI app, and the virtual clock serves ASGI. Name the ASGI app if there "
            f"is one, as in Django's `asgi:application`.\nIs there none? {_GO_LIVE}"
        )
    host.stop(
        f"{entry} is not an ASGI app, which is called with (scope, receive, send), nor a factory "
        f"of one. It is of type {type(app).__name__}."
    )


def _is_asgi(app: Any) -> bool:
    if inspect.isclass(app):
        return hasattr(app, "__await__") and _takes(app, 3)
    if not _takes(app, 3):
        return False
    if not inspect.isroutine(app) and inspect.iscoroutinefunction(app.__call__):
        return True
    # A factory may have three defaulted arguments, and a plain function may return a coroutine.
    return inspect.iscoroutinefunction(app) or not _takes(app, 2)


def _takes(function: Any, arguments: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * arguments)
    except (TypeError, ValueError):
        return False
    return True


def _suggest(names: list[str]) -> str:
    return f" Did you mean {' or '.join(names[:3])}?" if names else ""
