"""The reference job API: Quart-Trio on Hypercorn, over one stored event log per job.

Each name is imported when first used, so that reading `backends` does not load a web server.
"""

from importlib import import_module
from typing import TYPE_CHECKING

_EXPORTS = {
    "app": ("create_app",),
    "hosting": ("hosted", "hypercorn_config", "serve"),
    "http.access": ("jwt_subject",),
    "model": ("Job", "JobEvent"),
    "settings": ("Settings",),
    "signatures": ("sign_webhook",),
    "store.database": ("StoreError",),
    "store.store": ("Store",),
}
__all__ = ["Job", "JobEvent", "Settings", "Store", "StoreError", "create_app", "hosted"]
__all__ += ["hypercorn_config", "jwt_subject", "serve", "sign_webhook"]

if TYPE_CHECKING:
    from chaoslab_server.app import create_app
    from chaoslab_server.hosting import hosted, hypercorn_config, serve
    from chaoslab_server.http.access import jwt_subject
    from chaoslab_server.model import Job, JobEvent
    from chaoslab_server.settings import Settings
    from chaoslab_server.signatures import sign_webhook
    from chaoslab_server.store.database import StoreError
    from chaoslab_server.store.store import Store
else:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
