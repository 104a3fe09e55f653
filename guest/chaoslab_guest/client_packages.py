"""The packages that all copies of a client share, since they hold none of an app's state."""

import sys

_NETWORK = (
    "httpx httpcore h11 h2 hpack hyperframe anyio sniffio certifi idna socksio websockets wsproto "
    "aiohttp aiohappyeyeballs aiosignal aiodns pycares async_timeout attr attrs frozenlist "
    "multidict propcache yarl brotli _brotli brotlicffi zstandard charset_normalizer trio outcome "
    "sortedcontainers exceptiongroup typing_extensions uvloop requests urllib3"
)
# These are compiled in part, which cannot be imported twice, or are what such a package builds on.
_COMPILED = (
    "pydantic pydantic_core annotated_types typing_inspection orjson ujson simplejson jiter "
    "msgspec msgpack yaml _yaml tomli lxml markupsafe regex rpds wrapt cryptography cffi "
    "_cffi_backend bcrypt nacl uuid_utils psutil greenlet sqlalchemy numpy pandas dateutil pytz PIL"
)
_KNOWN = frozenset((
    *sys.stdlib_module_names, "__main__", "chaoslab_guest", *_NETWORK.split(), *_COMPILED.split()
))  # fmt: skip
# What Python, Cython and mypyc generate has no fixed name.
_GENERATED = ("_sysconfigdata", "_cython_", "cython_runtime")


def holds_no_state(module: str) -> bool:
    package = module.partition(".")[0]
    return package in _KNOWN or package.startswith(_GENERATED) or package.endswith("__mypyc")
