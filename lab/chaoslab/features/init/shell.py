"""Splits a pasted command into words, as bash or Windows' cmd would. Nothing in it is run."""

import codecs
import re
import shlex

from chaoslab.config.errors import ConfigError
from chaoslab.features.init.sample import slot

_VARIABLE = (
    r"\$(?:env:)?(?P<plain>[A-Za-z_]\w*)|\$\{(?P<braced>[A-Za-z_]\w*)(?::?[-?=][^}]*)?\}"
    r"|\$\((?P<command>(?:[^()]|\([^()]*\))*)\)|`(?P<ticked>[^`\n]+)`"
)
_IN_QUOTES = re.compile(rf"\\(?P<escaped>.)|{_VARIABLE}", re.DOTALL)
# What shlex does not know: continuations, $'...', variables, comments and the command's end.
_PIECE = re.compile(
    r"""(?P<single>'[^']*')|\$'(?P<ansi>(?:[^'\\]|\\.)*)'"""
    r"""|"(?P<double>(?:\$\((?:[^()]|\([^()]*\))*\)|[^"\\]|\\.)*+)\""""
    r"|\u2018(?P<curly>[^\u2019]*)\u2019|\u201c(?P<curlier>[^\u201d]*)\u201d"
    r"|(?P<gap>[\\`][ \t]*\n|(?<=\s)\\ +(?=-)|\xa0|(?<!\S)#[^\n]*)|(?P<dash>(?<!\S)[\u2013\u2014])"
    r"|(?P<kept>\\.)|(?P<end>(?:\||(?<!\S)(?:\d?>|&)|;(?!\S)|\n(?=curl\s)).*)"
    rf"|{_VARIABLE}",
    re.DOTALL,
)
_HERE_DOCUMENT = re.compile(r"<<-?\s*(['\"]?)(\w+)\1([^\n]*)\n(.*?)\n\s*\2[ \t]*$", re.S | re.M)
_START = re.compile(r"(?:^|(?<=[\s/\\(]))curl(?:\.exe)?(?=\s|$)", re.IGNORECASE)
_IS_CMD = re.compile(r"""[^']*?(\s\^"|\s\^[ \t]*\n)""")
_STRAIGHT = str.maketrans("\u201c\u201d", '""')


def split_command(text: str) -> tuple[list[str], str | None]:
    """The words after `curl`, with a slot for each variable, and any here-document."""
    text = re.sub(r"(?m)^\s*```.*$|\A(\s*#.*\n)+", "", text.replace("\r\n", "\n").lstrip("\ufeff"))
    if not (start := _START.search(text)):
        if re.search(r"Invoke-(WebRequest|RestMethod)|\bfetch\(", text):
            raise ConfigError('this is PowerShell or JavaScript; use "Copy as cURL" instead')
        raise ConfigError("expected a whole command that starts with curl, as one argument")
    text, given = text[start.end() :], None
    if here := _HERE_DOCUMENT.search(text):
        given = here[4] if here[1] else _IN_QUOTES.sub(_expand, here[4])
        text = text[: here.start()] + here[3]
    is_cmd = _IS_CMD.match(text) or (start[0].lower().endswith(".exe") and "'" not in text)
    try:
        return shlex.split(_from_cmd(text) if is_cmd else _PIECE.sub(_from_bash, text)), given
    except ValueError:
        raise ConfigError(
            "a quote is never closed, or the command is cut short. To paste it as it is, use "
            "`--curl -`, and end with Ctrl-D"
        ) from None


def _from_bash(piece: re.Match[str]) -> str:
    kind = piece.lastgroup or ""
    match kind:
        case "single" | "kept":
            return piece[0]
        case "ansi":
            return shlex.quote(_unescape(piece[kind]))
        case "double":
            return shlex.quote(_IN_QUOTES.sub(_expand, piece[kind]))
        case "curly" | "curlier":
            return shlex.quote(piece[kind].translate(_STRAIGHT))
        case "gap" | "end":
            return " "
        case "dash":
            return "--"
    return _expand(piece)


def _expand(found: re.Match[str]) -> str:
    kind = found.lastgroup or ""
    text = found[kind]
    if kind == "escaped":
        return "" if text == "\n" else text if text in '$`"\\' else found[0]
    if kind in ("plain", "braced"):
        return slot("key" if text == "RANDOM" else f"${text}")
    # Whoever makes a new value for each call means it to differ in each.
    is_fresh = re.search(r"uuid|\brand|date \+%s", text, re.IGNORECASE)
    program = re.match(r"\W*([A-Za-z]*)", text)
    return slot("key" if is_fresh else f"${program[1].upper() if program else ''}_OUTPUT")


def _unescape(text: str) -> str:
    """The text of $'...', where Chrome writes UTF-16 units, and others bytes."""

    def decode(run: re.Match[str]) -> str:
        decoded = codecs.decode(run[0], "unicode_escape")
        try:
            return decoded.encode("latin-1").decode()
        except UnicodeError:
            return decoded.encode("utf-16", "surrogatepass").decode("utf-16", "replace")

    return re.sub(
        r"""(?:\\(?:[abfnrtv\\'"]|x[\da-fA-F]{2}|u[\da-fA-F]{4}|[0-3][0-7]{2}))+""", decode, text
    )


def _from_cmd(text: str) -> str:
    text = re.sub(r"%([A-Z][A-Z\d_]{2,})%(?![\dA-F]{2})", lambda name: slot(f"${name[1]}"), text)
    text = re.sub(r"\^[ \t]*\n(\n?)|\^(.)", lambda caret: caret[1] or caret[2] or "", text)

    def requote(quoted: re.Match[str]) -> str:
        return shlex.quote(re.sub(r'\\([\\"])|"(")', r"\1\2", quoted[1] or "") if quoted[1] else "")

    return re.sub(r'"((?:[^"\\]|\\.|"")*)"', requote, text, flags=re.DOTALL)
