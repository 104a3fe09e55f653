"""Reads and writes numbers, shares, sizes and rates. What has two readings is refused."""

import re
from decimal import Decimal

from chaoslab.config.errors import Unexpected

NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)"

_PERCENT = re.compile(rf"({NUMBER}) ?(?:%|percent)", re.IGNORECASE)
_BANDWIDTH = re.compile(
    rf"(?P<amount>{NUMBER}) ?(?P<prefix>[kmg]i?|kilo|mega|giga)?"
    r"(?P<unit>bits?|bytes?|b)(?P<per> ?/ ?s(?:ec)?|ps| per second)?",
    re.IGNORECASE | re.ASCII,
)
_SIZE = re.compile(rf"({NUMBER}) ?([kmg]i?|kilo|mega|giga)?(bytes?|b)", re.IGNORECASE | re.ASCII)
_POWER = re.compile(rf"({NUMBER}) ?(m|milli)?(?:[Ww]|watts?)")
_LONGEST_TEXT = 100
# Where the comma marks decimals, 1.500 is fifteen hundred.
_GROUPED = re.compile(r"(?<![0-9])(?<![0-9]\.)[1-9][0-9]{0,2}\.[0-9]{3}(?![0-9])")


class _GroupedFloat(float):
    """An unquoted number such as 10.000, which remembers its three decimals."""

    def __str__(self) -> str:
        return f"{self:.3f}"


def parse_float(text: str) -> float:
    """Reads a TOML float, keeping 10.000 apart from 10.0."""
    return _GroupedFloat(text) if _GROUPED.fullmatch(text.lstrip("+")) else float(text)


def refuse_grouping(value: object, *, whole: bool = False) -> None:
    """Refuses a point that may mark thousands: before three digits that no decimal would need."""
    text = str(value) if isinstance(value, _GroupedFloat) else short_text(value)
    for number in _GROUPED.findall(text):
        if whole or number.endswith("0"):
            either = f"{number.replace('.', '')} or {number.rstrip('0').rstrip('.')}"
            raise Unexpected(value, f"{either}: the point could mark thousands or decimals")


def short_text(value: object) -> str:
    """A quantity's text with single plain spaces. Empty for anything that cannot be one."""
    return " ".join(value.split()) if isinstance(value, str) and len(value) <= _LONGEST_TEXT else ""


def bare_number(value: object) -> Decimal | None:
    """A finite number with no unit, quoted or not. Decimal keeps 1.0 apart from 1."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        # NaN fails this comparison too. Adding 0 turns -0.0 into 0.0.
        return Decimal(str(value + 0)) if abs(value) < 10**30 else None
    text = short_text(value)
    return Decimal(text) if re.fullmatch(NUMBER, text) else None


def notation_hint(value: object) -> str:
    """A sentence to end a message with, for a number written in a way that no key takes."""
    text, number = short_text(value), bare_number(value)
    if re.match(r"[\u2212-] ?[0-9.]", text) or (number is not None and number < 0):
        return ". It cannot be negative"
    if re.search("[0-9],[0-9]", text):
        return ". Write numbers without commas, as in 1.5 or 1500"
    if isinstance(value, _GroupedFloat) or _GROUPED.fullmatch(text):
        return ". Write thousands without a point, as in 1500"
    return ""


def read_count(value: object, least: int, most: int) -> int:
    number = bare_number(value)
    dotted = "." in short_text(value) or isinstance(value, _GroupedFloat)
    if number is None or dotted or not least <= number <= most or number % 1:
        raise Unexpected(value, f"a whole number from {least} to {most:,}" + notation_hint(value))
    return int(number)


def read_share(value: object) -> float:
    """A share such as "30%", from 0 to 1."""
    if (percent := _PERCENT.fullmatch(short_text(value))) and Decimal(percent[1]) <= 100:
        return float(Decimal(percent[1]) / 100)
    number = bare_number(value)
    if number is None or not 0 <= number <= 100:
        expected = 'a share from 0% to 100%, such as "30%" or 0.3'
        raise Unexpected(value, expected + notation_hint(value))
    if str(number) == "1":
        raise Unexpected(value, '"1%" or "100%": a bare 1 could mean either')
    if number > 1:
        raise Unexpected(
            value,
            f'a percentage with its sign or a fraction up to 1.0: write "{number}%" or '
            f"{(number / 100).normalize():f}",
        )
    return float(number)


def read_bandwidth(value: object) -> float:
    """A bandwidth such as "1 Mbit/s", in bits a second."""
    match = _BANDWIDTH.fullmatch(short_text(value))
    if not match or not (match["per"] or match["unit"].lower().startswith("bit")):
        expected = 'a bandwidth with its unit, such as "1 Mbit/s", "500kbps" or "64 kB/s"'
        raise Unexpected(value, expected + notation_hint(value))
    amount, prefix, unit, per = match.groups("")
    refuse_grouping(value, whole=not prefix)
    # Someone who writes "mb/s" or "KBPS" is not using case to tell bits from bytes.
    if (unit == "B" and per.isupper()) or (unit == "b" and prefix in ("m", "g") and per != "ps"):
        scale = prefix.capitalize().replace("K", "k")
        either = f'"{amount} {scale}bit/s" or "{amount} {scale}B/s"'
        raise Unexpected(value, f"{either}: it could mean bits or bytes")
    bits = 8 if unit == "B" or unit.lower().startswith("byte") else 1
    return float(Decimal(amount) * _scale(prefix) * bits)


def read_size(value: object) -> int:
    """A size such as "64 kB", in bytes. Nobody gives a size in bits, so case does not matter."""
    if not (match := _SIZE.fullmatch(short_text(value))):
        expected = 'a size with its unit, such as "100 B", "64 kB" or "20 MB"'
        raise Unexpected(value, expected + notation_hint(value))
    refuse_grouping(value, whole=not match[2])
    return round(Decimal(match[1]) * _scale(match[2] or ""))


def read_power(value: object) -> float:
    """A power such as "438 mW", in watts."""
    if not (match := _POWER.fullmatch(short_text(value))):
        expected = 'a power with its unit, such as "1.2 W" or "438 mW"'
        raise Unexpected(value, expected + notation_hint(value))
    if match[2]:  # no radio draws a thousand watts
        refuse_grouping(value, whole=True)
    return float(Decimal(match[1]) / (1000 if match[2] else 1))


def _scale(prefix: str) -> int:
    base = 1024 if prefix.lower().endswith("i") else 1000
    return int(base ** ("kmg".index(prefix[0].lower()) + 1)) if prefix else 1


def write_share(share: float) -> str:
    return f"{share * 100:g}%"


def write_bandwidth(bits: float) -> str:
    return _with_prefix(bits, "bit/s")


def write_size(size: float) -> str:
    return _with_prefix(size, "B")


def write_power(watts: float) -> str:
    return f"{watts:g} W"


def _with_prefix(amount: float, unit: str) -> str:
    for size, prefix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if amount >= size:
            return f"{amount / size:g} {prefix}{unit}"
    return f"{amount:g} {unit}"
