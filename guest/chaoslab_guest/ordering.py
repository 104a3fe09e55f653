"""Makes sets of objects come in the same order in every run.

An object hashes by its address unless its class says otherwise, and addresses differ between
processes. Apps keep subscribers in sets, so the order in which they are told would differ too.
Here, such objects hash by a number instead.
"""

import asyncio
import gc
import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from chaoslab_guest import guards, host
from chaoslab_guest.patching import after_import

# What libraries, and the apps that use them, keep in sets.
_CLASSES = {
    "asyncio.locks": "Event Condition",
    "asyncio.queues": "Queue",
    "asyncio.events": "Handle",
    "asyncio.protocols": "BaseProtocol",
    "asyncio.streams": "StreamWriter",
    "queue": "Queue",
    "threading": "Event Thread",
    "concurrent.futures._base": "Future",
    "anyio._core._synchronization": "Event",
    "anyio._core._tasks": "CancelScope",
    "anyio.streams.memory": "MemoryObjectSendStream MemoryObjectReceiveStream",
    "starlette.requests": "HTTPConnection",
    "quart.wrappers.base": "BaseRequestWebsocket",
    "channels.consumer": "AsyncConsumer",
    "sqlalchemy.orm.state": "InstanceState",
}

_address = object.__hash__  # `id` would call every audit hook
_numbers: dict[int, tuple[int, object]] = {}  # by address; kept here, where no app can see them


def _number(value: object, given: int | None = None) -> int:
    address = _address(value)
    known = _numbers.get(address)
    if known:
        return known[0]
    number = next(host.guest.numbers) if given is None else given
    try:
        _numbers[address] = number, weakref.ref(value, partial(_numbers.pop, address))
    except TypeError:  # it has slots, and none for a weak reference
        return address
    return number


def hash_own_classes_by_number() -> None:
    """For the classes of the modules imported so far whose files are the user's own."""
    classes = {
        value
        for name, module in list(sys.modules.items())
        if guards.is_own(getattr(module, "__dict__", {}).get("__file__") or "<none>")
        for value in vars(module).values()
        if issubclass(type(value), type)
        and value.__module__ == name
        and value.__hash__ is _address
        and value.__weakrefoffset__
    }
    for value in gc.get_referrers(*classes) if classes else ():
        if type(value) in classes:
            _number(value, hash(value))  # it may be in a set already
    for cls in classes:
        type.__setattr__(cls, "__hash__", _for_exactly(cls))


def _for_exactly(cls: Any) -> Callable[[Any], int]:
    """A mixin must not hide the hash of the classes that it is mixed with."""
    return lambda self: _number(self) if type(self) is cls else super(cls, self).__hash__()


class Future(asyncio.Future[Any]):
    __hash__ = _number


class Task(asyncio.Task[Any], Future):
    __hash__ = _number


def _number_classes(names: str, module: Any) -> None:
    """Their subclasses follow."""
    for name in names.split():
        cls = getattr(module, name, None)
        if cls and cls.__hash__ is _address:
            cls.__hash__ = _number


def install() -> None:
    tasks = vars(asyncio.tasks)
    tasks["_GatheringFuture"] = type("_GatheringFuture", (tasks["_GatheringFuture"], Future), {})
    vars(asyncio.futures)["Future"] = vars(asyncio)["Future"] = Future
    tasks["Task"] = vars(asyncio)["Task"] = Task
    if "eager_task_factory" in tasks:
        eager = tasks["create_eager_task_factory"](Task)
        tasks["eager_task_factory"] = vars(asyncio)["eager_task_factory"] = eager
    for module, names in _CLASSES.items():
        after_import(module, partial(_number_classes, names))
