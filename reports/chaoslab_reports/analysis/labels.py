"""What reports call each strategy: "SSE" where `default` stands for that transport."""

from collections.abc import Iterable

from chaoslab_reports.history.events import RunStarted

_TRANSPORTS = {"sse": "SSE", "long-poll": "long polling", "websocket": "WebSocket"}
# For each built-in strategy that stands for a transport: that transport's label, and its own.
_BUILT_IN = {
    "default": ("SSE", "SSE"),
    "as-advised": ("SSE", "SSE as advised"),
    **{name: (_TRANSPORTS[name],) * 2 for name in ("long-poll", "websocket")},
}


def transport_label(name: str) -> str:
    return _TRANSPORTS.get(name, name)


def strategy_labels(starts: Iterable[RunStarted]) -> dict[str, str]:
    """Each strategy's label. Those of the user's own keep their names."""
    transports: dict[str, set[str]] = {}
    for start in starts:
        transports.setdefault(start.strategy, set()).add(start.strategy_description.split(";")[0])
    one_transport = len(set().union(*transports.values())) == 1
    among_variants = one_transport and not transports.keys() <= _BUILT_IN.keys()

    def label(name: str) -> str:
        transport, words = _BUILT_IN.get(name, ("", name))
        # A scenario can give the name another transport, or give a strategy of its own the label.
        if transports[name] != {transport} or words in transports:
            return name
        # Among variants of one transport, its bare name would speak for them all.
        return f"{words} ({name})" if among_variants and name == "default" else words

    return {name: label(name) for name in transports}
