"""Turns a target file into a `Target`, with defaults and cross-checks, and guards remote ones."""

import ipaddress
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from chaoslab.config.document import read_text, read_toml
from chaoslab.config.errors import ConfigError, listed, located, show
from chaoslab.errors import UsageError
from chaoslab.target_file import credentials
from chaoslab.target_file.model import TABLES, ExecutionsRoute, JobRoute, SubmitRoute, Target
from chaoslab.target_file.redactor import Redactor
from chaoslab.target_file.schema import read_tables
from chaoslab.target_file.selector import EVENT_ID, EVENT_NAME, Selector
from chaoslab.target_file.template import fill, fill_data, slots
from chaoslab_clients.api import Route
from chaoslab_clients.http.messages import split_url

Toml = dict[str, Any]

_TIMEOUTS = ("job_timeout", "answer_timeout", "start_timeout")


def load_target(path: str) -> Target:
    with located(path):
        text = read_text(Path(path))
    return replace(parse_target(text, path), folder=Path(path).absolute().parent)


def parse_target(text: str, argument: str, environment: Mapping[str, str] = os.environ) -> Target:
    with located(argument):
        document = read_toml(text, secret=True)
        tables = read_tables(document)
        if not tables.get("base_url"):
            raise ConfigError('it needs `base_url`, such as base_url = "http://127.0.0.1:3000"')
        submit, routes = _read_submit(tables), _read_routes(tables)
        variables = _read_variables(document, environment)
        with located("`base_url`"):
            replicas, prefix = _read_replicas(tables["base_url"], variables)
        origin = replicas[0]
        with located("`start`"):
            start = _read_start(tables.get("start", ()), replicas, variables)
        with located("`origins`"):
            others = [_split(other, variables)[0] for other in tables.get("origins", ())]
            origins = tuple(dict.fromkeys([origin, *others]))
            if len({each.partition("://")[2] for each in origins}) < len(origins):
                raise ConfigError("one host is there with both http and https; keep one")
        executions = _read_executions(tables)
        return Target(
            origin=origin,
            prefix=prefix,
            replicas=replicas,
            start=start,
            origins=origins,
            submit=submit,
            routes=routes,
            redact=_redactor(tables, submit, routes, variables),
            variables=variables,
            headers=tables.get("headers", {}),
            executions=executions,
            accept=tables.get("check", {}).get("accept", ()),
            source=text,
            argument=argument,
            **{key: tables[key] for key in _TIMEOUTS if key in tables},
        )


def remote_origins(target: Target) -> list[str]:
    """The origins that are not this machine. No DNS is used, so nothing leaves before it may."""
    return _remote(dict.fromkeys((*target.replicas, *target.origins)))


def _remote(origins: Iterable[str]) -> list[str]:
    return [origin for origin in origins if not is_loopback(urlsplit(origin).hostname or "")]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def require_permission(target: Target, *, allow_remote: bool, would: str) -> None:
    """Refuses a remote target unless allowed. `would` is as in "make 8 real jobs there"."""
    if (remote := remote_origins(target)) and not allow_remote:
        raise UsageError(
            f"{target.argument}: {target.redact(listed(remote, 'and'))} is not this machine, and "
            f"this command would {would}. If that is what you want, add --allow-remote."
        )


def _read_replicas(urls: Sequence[str], variables: dict[str, str]) -> tuple[tuple[str, ...], str]:
    """Each replica's origin, and the path that they share."""
    origins, paths = zip(*(_split(url, variables) for url in urls), strict=True)
    if len({path.rstrip("/") for path in paths}) > 1:
        raise ConfigError("the replicas' URLs must have the same path")
    if len(set(origins)) < len(origins):
        raise ConfigError("it has one replica twice, which would test less than it seems to")
    return origins, paths[0].rstrip("/")


def _read_start(
    commands: Sequence[Sequence[str]], replicas: Sequence[str], variables: dict[str, str]
) -> tuple[tuple[str, ...], ...]:
    if commands and _remote(replicas):
        raise ConfigError("it starts a server on this machine, so `base_url` must be on loopback")
    return tuple(tuple(fill(word, variables) for word in command) for command in commands)


def _read_submit(tables: Toml) -> SubmitRoute:
    table = _table(tables, "submit")
    with located("[submit]"):
        _require(table, "path")
        if "job_id" not in table and "url" in tables.get("status", {}):
            table["job_id"] = tables["status"]["url"]
        _require(table, "job_id")
        if form := bool({"form", "other_form"} & table.keys()):
            if {"body", "other_body"} & table.keys():
                raise ConfigError("use `body` and `other_body`, or `form` and `other_form`")
            table |= {"body": table.pop("form", None), "other_body": table.pop("other_form", None)}
        keyed = {name: text for name, text in tables.get("headers", {}).items() if "{key}" in text}
        table["headers"] = keyed | table.get("headers", {})
        placed = "key" in slots([table["path"], table["headers"], table.get("body")])
        wanted = table.pop("idempotency_key", True)
        if placed and not wanted:
            raise ConfigError("it has {key}, and also `idempotency_key = false`; remove one")
        if wanted and not placed:
            table["headers"] = {"Idempotency-Key": "{key}", **table["headers"]}
    return SubmitRoute(**table, form=form)


def _read_routes(tables: Toml) -> dict[Route, JobRoute]:
    status = _table(tables, "status")
    routes = {}
    for route, name in TABLES.items():
        if name in tables:
            defaults: Toml = {
                key: status[key] for key in ("state", "succeeded", "failed") if key in status
            }
            if route == "events":
                defaults |= {"state": Selector(EVENT_NAME), "cursor": Selector(EVENT_ID)}
            with located(f"[{name}]"):
                routes[route] = _read_route(defaults | tables[name], route)
    return routes


def _read_executions(tables: Toml) -> ExecutionsRoute | None:
    if "executions" not in tables:
        return None
    table = tables["executions"]
    with located("[executions]"):
        _require(table, "path", "count")
        submit = [tables["submit"], tables.get("headers")]
        if not all("operation" in slots(part) for part in (table["path"], submit)):
            raise ConfigError(
                "its path and [submit] both need {operation}, to name what is counted"
            )
    return ExecutionsRoute(**table)


def _read_route(table: Toml, route: Route) -> JobRoute:
    _require(table, "state", "succeeded")
    if ("path" in table) == ("url" in table):
        raise ConfigError("it needs either `path`, or `url` to select one from the submit's answer")
    if "query" in table and "path" in table:
        raise ConfigError("`query` goes with `url`; with `path`, write the query in the path")
    spec = JobRoute(**table)
    if both := [show(state) for state in spec.succeeded if state in spec.failed]:
        raise ConfigError(f"{listed(both, 'and')} is in both `succeeded` and `failed`")
    if spec.path and "job_id" not in slots([spec.path, spec.headers, spec.send]):
        # It would take any job's end for this job's.
        raise ConfigError("it never says which job: put {job_id} in its `path`")
    if spec.has_cursor_slot and spec.cursor is None:
        raise ConfigError("it sends {cursor}, so it needs `cursor` to say where that is read")
    if route == "socket" and not spec.state.reads_body:
        raise ConfigError("it needs a `state` of its own, into each message")
    return spec


def _table(tables: Toml, name: str) -> Toml:
    if name not in tables:
        raise ConfigError(f"the table [{name}] is missing")
    return dict(tables[name])


def _require(table: Toml, *keys: str) -> None:
    if missing := [f"`{key}`" for key in keys if not table.get(key)]:
        raise ConfigError(f"it needs {listed(missing, 'and')}")


def _read_variables(document: Toml, environment: Mapping[str, str]) -> dict[str, str]:
    names = dict.fromkeys(name for name in slots(document) if name.startswith("$"))
    variables = {name: environment.get(name[1:], "").strip() for name in names}
    # CI gives an empty string for a secret that it does not have.
    if unset := [name[1:] for name, value in variables.items() if not value]:
        if any(map(credentials.looks_random, unset)):
            raise ConfigError("${...} takes the name of an environment variable, not its value")
        raise ConfigError(f"set the environment variable {listed(unset, 'and')}: it has no value")
    for name, value in variables.items():
        if not value.isprintable():
            raise ConfigError(f"the variable {name[1:]} has a line break or control character")
    return variables


def _split(template: str, variables: dict[str, str]) -> tuple[str, str]:
    """A URL's origin and path. Errors quote only a typed host and port, for fear of secrets."""
    url = fill(template, variables)
    if not re.match(r"(https?|wss?)://", url, re.IGNORECASE):
        host = re.fullmatch(r"([\w.-]+|\[[\w:]+\])(:\d+)?(/.*)?", template)
        scheme = "http" if host and is_loopback(host[1].strip("[]")) else "https"
        fix = f', as in "{scheme}://{host[1]}{host[2] or ""}"' if host else ""
        raise ConfigError(f"expected a URL that starts with http:// or https://{fix}")
    if "?" in url or "@" in url.split("/")[2]:
        raise ConfigError(
            "expected a URL with no query, user or password. A query goes in each route's "
            "`path`, and credentials in [headers]"
        )
    with suppress(ValueError):
        if not re.search(r"[\s#]", url):
            return split_url(url)
    raise ConfigError(
        'expected a URL such as "https://api.example.com:8443/v1": a host, any port up to 65535, '
        "and no space or #"
    )


def _redactor(
    tables: Toml, submit: SubmitRoute, routes: dict[Route, JobRoute], variables: dict[str, str]
) -> Redactor:
    """A redactor for every secret in the file and in its variables."""
    specs = routes.values()
    urls = [*tables["base_url"], submit.path, tables.get("executions", {}).get("path", "")]
    urls += [spec.path or f"?{spec.query}" for spec in specs]
    typed = [secret for url in urls for secret in credentials.in_url(fill(url, variables))]
    bodies = [submit.body, submit.other_body, *(spec.send for spec in specs)]
    typed += credentials.in_data(fill_data(bodies, variables))
    for command in tables.get("start", ()):
        typed += credentials.in_command([fill(word, variables) for word in command])
    # A browser cannot set a WebSocket's headers, so some APIs take a token as its subprotocol.
    protocols = (spec.subprotocol or "" for spec in specs)
    typed += [(p, "[subprotocol]") for p in protocols if credentials.names_a_secret(p)]
    for headers in (tables.get("headers", {}), submit.headers, *(f.headers for f in specs)):
        for name, value in headers.items():
            typed += credentials.in_header(name, fill(value, variables))
    states = {state for spec in specs for state in (*spec.succeeded, *spec.failed)}
    secrets = {secret: name for secret, name in typed if secret not in states}
    return Redactor(secrets | dict(credentials.in_variables(variables)))
