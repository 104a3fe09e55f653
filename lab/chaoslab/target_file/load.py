"""Turns a target file into a `Target`, with defaults and cross-checks, and guards remote ones."""

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from chaoslab.config.document import read_text, read_toml
from chaoslab.config.errors import ConfigError, listed, located
from chaoslab.errors import IMPORT_VARIABLE, UsageError
from chaoslab.target_file import credentials
from chaoslab.target_file.app import found_in, origin_of_replica, read_app
from chaoslab.target_file.model import JobRoute, RequestTemplate, Target
from chaoslab.target_file.origins import is_loopback
from chaoslab.target_file.redactor import Redactor
from chaoslab.target_file.routes import (
    Toml,
    read_executions,
    read_routes,
    read_setup,
    read_submit,
)
from chaoslab.target_file.schema import read_tables
from chaoslab.target_file.settings_secrets import settings_redactor
from chaoslab.target_file.template import fill, fill_data, slots
from chaoslab_clients.http.messages import split_url

_TIMEOUTS = ("job_timeout", "answer_timeout", "start_timeout")


def load_target(path: str) -> Target:
    with located(path):
        text = read_text(None if path == "-" else Path(path))
    target = parse_target(text, path, folder=Path(path).absolute().parent)
    if path == "-" and target.app:
        searched = [target.folder, *map(Path, json.loads(os.environ.get(IMPORT_VARIABLE, "[]")))]
        return replace(target, app=found_in(target.app, searched))
    return target


def parse_target(
    text: str, argument: str, environment: Mapping[str, str] = os.environ, folder: Path = Path()
) -> Target:
    """Reads a target file's text. The files that it names are in `folder`."""
    with located(argument):
        document = read_toml(text, secret=True)
        tables = read_tables(document)
        if not tables.get("base_url") and "app" not in tables:
            raise ConfigError(
                'it needs `base_url`, such as base_url = "http://127.0.0.1:3000", or else `app`'
            )
        submit = read_submit(tables, folder)
        routes = read_routes(tables, submit)
        variables = _read_variables(document, environment)
        if app := read_app(tables, folder, variables):
            tables["base_url"] = [origin_of_replica(n) for n in range(tables.get("replicas", 1))]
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
        target = Target(
            origin=origin,
            prefix=prefix,
            replicas=replicas,
            start=start,
            app=app,
            origins=origins,
            submit=submit,
            routes=routes,
            redact=Redactor({}),
            variables=variables,
            headers=tables.get("headers", {}),
            executions=read_executions(tables, folder),
            setup=read_setup(tables),
            users=tuple(fill_data(tables["users"], variables)),
            placeholders=tables["placeholders"],
            folder=folder,
            accept=tables.get("check", {}).get("accept", ()),
            source=text,
            argument=argument,
            **{key: tables[key] for key in _TIMEOUTS if key in tables},
        )
        redact = _redactor(target, tables)
        if app:
            redact = settings_redactor(folder, environment) | redact
        return replace(target, redact=redact)


def remote_origins(target: Target) -> list[str]:
    """The origins that are not this machine. No DNS is used, so nothing leaves before it may."""
    return _remote(dict.fromkeys((*target.replicas, *target.origins)))


def _remote(origins: Iterable[str]) -> list[str]:
    return [origin for origin in origins if not is_loopback(urlsplit(origin).hostname or "")]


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


def _redactor(target: Target, tables: Toml) -> Redactor:
    """A redactor for every secret in the file and in its variables."""
    typed = list(credentials.in_data(list(target.users)))
    # The file's own placeholders are no more secret than the lab's.
    values = target.variables | dict.fromkeys(target.placeholders, "{key}")
    for user in target.users or [{}]:
        typed += _in_requests(target, values | user)
    for url in tables["base_url"]:
        typed += credentials.in_url(fill(url, values))
    for command in target.start:
        typed += credentials.in_command(command)
    specs = target.routes.values()
    # A browser cannot set a WebSocket's headers, so some APIs take a token as its subprotocol.
    protocols = (spec.subprotocol or "" for spec in specs)
    typed += [(p, "[subprotocol]") for p in protocols if credentials.names_a_secret(p)]
    states = {state for spec in specs for state in (*spec.succeeded, *spec.failed)}
    secrets = {secret: name for secret, name in typed if secret not in states}
    return Redactor(secrets | dict(credentials.in_variables(target.variables)))


def _in_requests(target: Target, values: Mapping[str, str]) -> credentials.Secrets:
    specs = [*target.setup, target.submit, *target.routes.values(), target.executions]
    bodies, headers = [target.submit.other_body], list(target.headers.items())
    for spec in (each for each in specs if isinstance(each, RequestTemplate)):
        query = spec.query if isinstance(spec, JobRoute) else ""
        yield from credentials.in_url(fill(spec.path or f"?{query}", values))
        bodies += [spec.send, *spec.replies.values()] if isinstance(spec, JobRoute) else []
        bodies.append(spec.body)
        headers += spec.headers.items()
    yield from credentials.in_data(fill_data(bodies, values))
    for name, value in headers:
        yield from credentials.in_header(name, fill(value, values))
