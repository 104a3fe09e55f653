"""Sweeps in which each operation's wait is given."""

import math

from chaoslab_reports.analysis.result_matrix import ResultMatrix
from chaoslab_reports.history import events as h
from reports.made_up_histories import History


def length(seconds):
    return h.SweptKey("job.duration", f"{seconds}s", seconds, "seconds")


def loss(percent):
    return h.SweptKey("network.loss", f"{percent}%", percent / 100, "share")


def word(label):
    return h.SweptKey("proxy.buffering", label, None, "number")


def around(wait, count=20):
    """From 10% under to 10% over."""
    return [wait * (0.9 + 0.2 * index / (count - 1)) for index in range(count)]


def point(keys, strategy, waits, metrics=("wait_p50_s",), sweep="Fast sync", **start):
    name = f"{sweep}[{','.join(f'{key.key}={key.label}' for key in keys)}]"
    place = h.SweepPoint(sweep, tuple(keys), metrics)
    history = History(scenario=name, strategy=strategy, point=place, **start)
    for wait in waits:
        history.operations(done=0, shown=None if wait == math.inf else wait)
    return history


def line(metrics=("wait_p50_s",), **waits):
    """Each strategy's typical wait at job lengths of 1 s, 2 s and so on."""
    return [
        point([length(index)], strategy, around(wait), metrics)
        for strategy, each in waits.items()
        for index, wait in enumerate(each, 1)
    ]


def matrix_of(histories):
    return ResultMatrix([history.run() for history in histories])


def sweep_of(histories):
    (sweep,) = matrix_of(histories).sweeps.values()
    return sweep
