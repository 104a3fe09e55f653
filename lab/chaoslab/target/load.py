"""Reads a target file, and decides whether the lab may make jobs there."""

import ipaddress
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from chaoslab.errors import UsageError
from chaoslab.scenario.document import read_text, read_toml
from chaoslab.scenario.mistakes import ScenarioError, listed, located
from chaoslab.target.model import Target
from chaoslab.target.redactor import Redactor
from chaoslab.target.routes import read_executions, read_routes, read_submit
from chaoslab.target.schema import read_tables
from chaoslab.target.template import fill, slots
from chaoslab_clients.messages import split_url


def load_target(path: str) -> Target:
    with located(path):
        text = read_text(Path(path))
    return parse_target(text, path)


def parse_target(text: str, argument: str, environment: Mapping[str, str] = os.environ) -> Target:
    with located(argument):
        document = _read_without_quoting(text)
        tables = read_tables(document)
        if "base_url" not in tables:
            raise ScenarioError('it needs `base_url`, such as base_url = "http://127.0.0.1:3000"')
        submit, routes = read_submit(tables), read_routes(tables)
        variables = _read_variables(document, environment)
        with located("`base_url`"):
            origin, prefix = _split(fill(tables["base_url"], variables))
        with located("`origins`"):
            others = [_split(fill(other, variables))[0] for other in tables.get("origins", ())]
            origins = tuple(dict.fromkeys([origin, *others]))
            if len({each.partition("://")[2] for each in origins}) < len(origins):
                raise ScenarioError("one host is there with both http and https; keep one")
        headers = tables.get("headers", {})
        every_header = [headers, submit.headers, *(route.headers for route in routes.values())]
        return Target(
            origin=origin,
            prefix=prefix.rstrip("/"),
            origins=origins,
            submit=submit,
            routes=routes,
            redact=_redactor(every_header, variables),
            variables=variables,
            headers=headers,
            executions=read_executions(tables),
            accept=tables.get("check", {}).get("accept", ()),
            source=text,
            argument=argument,
            **{key: tables[key] for key in ("job_timeout", "answer_timeout") if key in tables},
        )


def remote_origins(target: Target) -> list[str]:
    """Decided without DNS, so that nothing leaves the machine before it is allowed to."""
    return [origin for origin in target.origins if not is_loopback(urlsplit(origin).hostname or "")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_permission(target: Target, *, allow_remote: bool, would: str) -> None:
    """`would` says how many jobs, as in "make 8 real jobs there"."""
    if (remote := remote_origins(target)) and not allow_remote:
        raise UsageError(
            f"{target.argument}: {target.redact(listed(remote, 'and'))} is not this machine, and "
            f"this command would {would}. If that is what you want, add --allow-remote."
        )


def _read_without_quoting(text: str) -> dict[str, Any]:
    try:
        return read_toml(text)
    except ScenarioError as mistake:
        # The line that is not valid TOML may hold a secret.
        said = re.sub(r": `.*`", "", str(mistake))
        raise ScenarioError(re.sub(r"(in quotes): .*", r"\1", said)) from None


def _read_variables(document: dict[str, Any], environment: Mapping[str, str]) -> dict[str, str]:
    names = dict.fromkeys(name for name in slots(document) if name.startswith("$"))
    variables = {name: environment.get(name[1:], "").strip() for name in names}
    # CI gives an empty string for a secret that it does not have.
    if unset := [name[1:] for name, value in variables.items() if not value]:
        raise ScenarioError(f"set the environment variable {listed(unset, 'and')}: it has no value")
    for name, value in variables.items():
        if not value.isprintable():
            raise ScenarioError(f"the variable {name[1:]} has a line break or control character")
    return variables


def _split(url: str) -> tuple[str, str]:
    try:
        origin, target = split_url(url)
    except ValueError:
        target = "?"
    if "?" in target:
        raise ScenarioError(
            'expected a URL such as "https://api.example.com/v1", with no query, user or password'
        )
    return origin, target


def _redactor(every_header: list[dict[str, str]], variables: dict[str, str]) -> Redactor:
    secrets = {
        fill(value, variables): f"[{name}]"
        for headers in every_header
        for name, value in headers.items()
        # A version such as "1" hides nothing, and taking it out would garble IDs and addresses.
        if all(slot.startswith("$") for slot in slots(value)) and len(value) > 3
    }
    for name, value in variables.items():
        parts = [value]
        if url := re.fullmatch(r"\w+://([^/:]+)(:\d+)?(/.*)?", value):
            parts += [url[1], url[1].lower(), url[1] + (url[2] or ""), (url[3] or "").strip("/")]
        secrets |= dict.fromkeys(parts, f"${{{name[1:]}}}")
    return Redactor(secrets)
