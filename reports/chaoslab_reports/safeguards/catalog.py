"""The safeguards of the grid, in the order in which it shows them."""

FRAGMENT = "safeguards.md"  # the findings and tables, to include in other Markdown

FAULT_KINDS = 9  # a grid with fewer was made with --fault

# What an app does once each is switched off.
SAFEGUARDS = {
    "key": "submits carry no idempotency key",
    "retries": "the app gives up when its first submit fails",
    "watchdog": "a silent stream or held poll is never given up",
    "resume": "a reconnect does not say where it left off",
    "reconcile": "the app does nothing special on coming back, or when a stream fails",
    "persist": "nothing is saved across a kill",
    "backoff": "retries come after a fixed second, with no jitter; polls keep their interval",
}
