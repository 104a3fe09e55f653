"""The secrets that a user's own code is given, and so may print: in its environment and `.env`."""

import io
from collections.abc import Mapping
from pathlib import Path

from dotenv import dotenv_values

from chaoslab.target_file import credentials
from chaoslab.target_file.redactor import Redactor

_SHORTEST = 8  # "true" or "3600" under a name such as TOKEN_TTL would be hidden everywhere


def settings_redactor(project: Path, environment: Mapping[str, str]) -> Redactor:
    """Hides values whose names say that they are secret, passwords in URLs, and known tokens."""
    settings: list[tuple[str, str | None]] = list(environment.items())
    for file in sorted({*project.glob(".env*"), *project.glob("*.env")}):
        if file.is_file():
            text = file.read_text("utf-8-sig", errors="replace")
            settings += dotenv_values(stream=io.StringIO(text), interpolate=False).items()
    secrets: dict[str, str] = {}
    for name, value in settings:
        if value and not value.startswith("/"):
            found = [value] * credentials.names_a_secret(name)
            found += [secret for secret, _ in credentials.in_data(value)]
            secrets |= {each: f"${{{name}}}" for each in found if len(each) >= _SHORTEST}
    return Redactor(secrets)
