"""The reference job API: Quart-Trio on Hypercorn, over one stored event log per job."""

from chaoslab_server.app import create_app
from chaoslab_server.hosting import hosted, hypercorn_config, serve
from chaoslab_server.http.accounts import jwt_subject
from chaoslab_server.jobs.model import Job, JobEvent, Status
from chaoslab_server.settings import Settings
from chaoslab_server.signatures import sign_webhook
from chaoslab_server.store.database import StoreError
from chaoslab_server.store.store import Store

__all__ = [
    "Job",
    "JobEvent",
    "Settings",
    "Status",
    "Store",
    "StoreError",
    "create_app",
    "hosted",
    "hypercorn_config",
    "jwt_subject",
    "serve",
    "sign_webhook",
]
