"""Which target files the proxy can judge an app on."""

from chaoslab.errors import UsageError
from chaoslab.target_file.model import TABLES, Target
from chaoslab.target_file.template import slots


def require_recognisable(target: Target) -> None:
    """Refuses a target whose jobs the proxy could not find in an app's requests, or not judge."""
    reasons = []
    if "status" not in target.routes:
        reasons.append("it has no [status], and a proxy has no other way to know how a job ended")
    if target.submit.stream:
        reasons.append("its submit answers with a stream, which the proxy does not read")
    for route, spec in target.routes.items():
        in_head = route == "socket" or "job_id" in slots([spec.path, spec.headers])
        if "operation" in spec.placeholders:
            reasons.append(f"[{TABLES[route]}] uses {{operation}}, which a real app does not send")
        elif not (in_head or spec.url):
            reasons.append(f"[{TABLES[route]}] has {{job_id}} in neither its path nor a header")
    if reasons:
        raise UsageError(
            f"{target.argument}: `proxy` cannot judge an app on this API: {reasons[0]}. "
            "`chaoslab verify` and `chaoslab run --target` can test the API itself."
        )
