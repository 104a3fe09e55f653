# Copy this file to reports/chaoslab_reports/checker/metrics/, and add
# "refusals" to MODULES in the __init__.py there. refusals.toml tries it.
"""The metric of requests that never reached the server.

The scenario reader imports every metric, so import nothing heavy here.
"""

from collections import Counter

from chaoslab_reports.checker.metrics.record import (
    COUNT,
    CostThreshold,
    MeanOf,
    Metric,
    Scope,
    rising,
)
from chaoslab_reports.stats.comparison import Margin
from chaoslab_reports.wording import number


def _by_device(scope: Scope) -> Counter[int]:
    return Counter(request.device for request in scope.requests if request.refused_with)


METRICS = (
    Metric(
        name="refused_requests",
        label="refused requests per operation",
        meaning="Requests that the gateway answered by itself, with an error",
        unit=COUNT,
        measure=lambda scope: _by_device(scope).total(),
        # How far undecided operations could still move it. Too narrow a bound gives false passes.
        bounds=rising,
        estimator=MeanOf(lambda scope: scope.per_operation(_by_device(scope))),
        baseline=CostThreshold("refused requests", Margin(relative=0.25, absolute=1), number),
    ),
)

# To make it a harm, import `Harm` and give the record the field below. Reports then count those
# operations as gone wrong, `hunt` looks for them, and a target must keep the metric at 0.
# `befell` must hold for some operation whenever the metric is above 0.
#
# harm = Harm(
#     word="rebuffed",  # 3 of 10 rebuffed
#     present="apps were rebuffed",  # ... in 2 of 5 cases
#     absent="no app was rebuffed",  # held up means that ...
#     meaning="The gateway refused a request from the operation's device.",
#     befell=lambda operation, history: any(
#         each.refused_with and each.device == operation.device for each in history.requests
#     ),
# )
