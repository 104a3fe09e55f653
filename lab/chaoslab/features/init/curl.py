"""Reads the request that a curl command would send."""

import getopt
import re
from pathlib import Path
from urllib.parse import quote_plus

from chaoslab.config import limits
from chaoslab.config.document import read_text
from chaoslab.config.errors import ConfigError, located
from chaoslab.features.init.sample import JSON, SLOT, Sample, parse_json, slot
from chaoslab.features.init.shell import split_command

_SHORT = {
    "X": "request", "H": "header", "d": "data", "F": "form", "u": "user", "b": "cookie",
    "G": "get", "I": "head", "T": "upload-file", "k": "insecure", "x": "proxy", "K": "config",
    "E": "cert", "n": "netrc",
}  # fmt: skip
_SHORT_OPTIONS = "X:H:d:F:u:b:T:x:K:E:A:e:o:w:m:c:D:y:Y:GIknsSvLifNgOJjq#0123456"
_DATA = ("data", "data-raw", "data-binary", "data-ascii", "data-urlencode", "json")
# With these, the lab's request would go elsewhere than curl's, or lack its credentials.
_REFUSED = (
    "proxy=", "unix-socket=", "resolve=", "connect-to=", "config=", "cert=", "key=", "aws-sigv4=",
    "upload-file=", "digest", "ntlm", "negotiate", "netrc", "head", "get",
)  # fmt: skip
_LONG_OPTIONS = (
    *(f"{name}=" for name in _DATA), *_REFUSED,
    "request=", "header=", "form=", "form-string=", "user=", "cookie=", "url=", "url-query=",
    "oauth2-bearer=", "cacert=", "insecure",
    # These change only what curl shows or keeps, and how hard it tries.
    "user-agent=", "referer=", "output=", "write-out=", "max-time=", "connect-timeout=", "retry=",
    "retry-delay=", "retry-max-time=", "cookie-jar=", "dump-header=", "max-redirs=", "noproxy=",
    "limit-rate=", "trace=", "trace-ascii=", "proto=", "keepalive-time=", "silent", "show-error",
    "verbose", "location", "location-trusted", "include", "show-headers", "fail", "fail-with-body",
    "no-buffer", "compressed", "globoff", "http1.0", "http1.1", "http2", "http2-prior-knowledge",
    "http3", "ipv4", "ipv6", "progress-bar", "no-progress-meter", "remote-name", "basic", "raw",
    "path-as-is", "tlsv1.2", "tlsv1.3", "retry-all-errors", "retry-connrefused", "no-keepalive",
    "ssl-no-revoke", "post301", "post302", "post303", "tcp-nodelay",
)  # fmt: skip
# Docs put these where the reader's own value goes, even between single quotes.
_NAMED_VALUE = re.compile(r"\$\{([A-Z][A-Z\d_]+)\}|(?<![\w$\ufdd0])\$([A-Z][A-Z\d_]+)(?![\w$])")


def read_curl(command: str) -> Sample:
    if len(command) > limits.FILE_BYTES:
        raise ConfigError(f"the command is over {limits.FILE_BYTES / 1e6:g} MB; use a smaller body")
    if re.search("[\0\ufdd0\ufdd1]", command):
        raise ConfigError("the command has binary data in it; use -F name=@FILE for an upload")
    arguments, given = split_command(command)
    try:
        options, urls = getopt.gnu_getopt(arguments, _SHORT_OPTIONS, _LONG_OPTIONS)
    except getopt.GetoptError as error:
        name = "-" * min(2, len(error.opt)) + re.split(r"[^\w.-]", error.opt)[0][:30]
        problem = "needs a value" if "requires" in error.msg else "is not one that `init` knows"
        raise ConfigError(f"curl's option {name} {problem}; mend it or leave it out") from None
    sample, data, query = Sample("", ""), [], []
    for typed, value in options:
        name = typed[2:] if typed.startswith("--") else _SHORT.get(typed[1], "")
        if name in _DATA:
            data.append(_data(name, value, given))
        elif name == "url":
            urls.append(value)
        elif name == "url-query":
            query.append(_data("data-urlencode", value, given))
        elif name in ("get", "head"):
            sample.method = sample.method or name.upper()
        elif name in _REFUSED or f"{name}=" in _REFUSED:
            raise ConfigError(f"a target file has nothing like curl's {typed}; leave it out")
        else:
            _apply(sample, name, value)
    if any(typed in ("-G", "--get") for typed, _ in options):
        query, data = query + data, []
    if is_json := any(typed == "--json" for typed, _ in options):
        sample.headers.setdefault("Content-Type", JSON)
    sample.body = ("" if is_json else "&").join(data) if data else None
    sample.url = _url(urls, query)
    sample.method = sample.method or ("POST" if data or sample.fields or sample.files else "GET")
    sample.split_multipart()
    return sample


def _apply(sample: Sample, option: str, value: str) -> None:
    match option:
        case "request":
            sample.method = value.upper()
        case "header":
            name, colon, text = value.partition(":")
            if not (colon or name.endswith(";")) or not re.fullmatch(r"[\w.-]+;?", name.strip()):
                raise ConfigError('a header is not written as -H "Name: value"')
            if text.strip():
                sample.headers[name.strip()] = _with_slots(text.strip())
        case "oauth2-bearer":
            sample.headers["Authorization"] = f"Bearer {_with_slots(value)}"
        case "user":
            sample.login = _with_slots(
                value if ":" in value else f"{value}:{slot('$API_PASSWORD')}"
            )
        case "cookie":
            is_file = "=" not in value and not SLOT.search(value)
            sample.headers["Cookie"] = slot("$API_COOKIE") if is_file else value
        case "form" | "form-string":
            name, equals, text = value.partition("=")
            if not equals:
                raise ConfigError("a form's field is not written as -F name=value")
            if option == "form-string":
                sample.fields.append((name, text))
            elif text.startswith("@"):
                sample.files[name] = text[1:].partition(";")[0].strip('"')
            elif text.startswith("<"):
                sample.fields.append((name, _contents(text[1:].partition(";")[0], None)))
            else:
                text = re.sub(r";\s*type=.*", "", text)
                unquoted = parse_json(text)  # Postman quotes each value
                sample.fields.append((name, unquoted if isinstance(unquoted, str) else text))
        case "insecure" | "cacert":
            sample.notes.append(
                "The lab always checks certificates. Name your own authority in SSL_CERT_FILE."
            )


def _with_slots(text: str) -> str:
    return _NAMED_VALUE.sub(lambda name: slot(f"${name[1] or name[2]}"), text)


def _data(option: str, value: str, given: str | None) -> str:
    if option == "data-urlencode":
        parts = re.fullmatch(r"(?s)(?:([^=@]*)([=@]))?(.*)", value)
        assert parts
        text = _contents(parts[3], given) if parts[2] == "@" else parts[3]
        encoded = re.sub(
            "\ufdd0.*?\ufdd1|([^\ufdd0]+)", lambda p: quote_plus(p[1]) if p[1] else p[0], text
        )
        return f"{parts[1]}={encoded}" if parts[1] else encoded
    if option == "data-raw" or not value.startswith("@"):
        return value
    text = _contents(value[1:], given)
    return re.sub(r"[\r\n]", "", text) if option in ("data", "data-ascii") else text


def _contents(name: str, given: str | None) -> str:
    if name != "-":
        with located("@" + SLOT.sub(r"\1", name)):
            return read_text(Path(name))
    if given is None:
        raise ConfigError("its body comes from a pipe (@-); put the body in the command, or a file")
    return given


def _url(urls: list[str], query: list[str]) -> str:
    if not urls:
        raise ConfigError("it has no URL")
    if len(urls) > 1:
        raise ConfigError(
            f"it has {len(urls)} words that curl would take for URLs. Quotes were probably lost; "
            "to paste the command as it is, use `--curl -`, and end with Ctrl-D"
        )
    url = re.sub(r"\\([][{}])", r"\1", _with_slots(urls[0].strip())).partition("#")[0]
    if not (SLOT.match(url) or "://" in url.partition("?")[0]):
        url = f"http://{url}"
    return url + ("&" if "?" in url else "?") + "&".join(query) if query else url
