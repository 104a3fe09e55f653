"""The faults: one `FaultType` record to a file. docs/how-to/extend-the-lab.md adds one."""

# Each has its record as `FAULT`. Messages and the manual list them in this order.
FAULT_MODULES = (
    "chaoslab.faults.network",
    "chaoslab.faults.nat_drop",
    "chaoslab.faults.handover",
    "chaoslab.faults.offline",
    "chaoslab.faults.captive_portal",
    "chaoslab.faults.lost_response",
    "chaoslab.faults.suspend",
    "chaoslab.faults.hidden_tab",
    "chaoslab.faults.kill",
    "chaoslab.faults.outage",
    "chaoslab.faults.http_error",
    "chaoslab.faults.backlog",
    "chaoslab.faults.deploy",
    "chaoslab.faults.stream_cap",
    "chaoslab.faults.restart",
    "chaoslab.faults.slow_server",
    "chaoslab.faults.worker_crash",
)
