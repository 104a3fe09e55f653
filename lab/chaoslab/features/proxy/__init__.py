"""`chaoslab proxy`: a real app behind the link and the gateway.

app's socket ── device.py ── link ── gateway ── translator.py ── system.py ── target's socket

The device is on the app's side of the link, so it sees all that the app sends and only what it
gets. It records each request through exchange.py, and run.py wires it all up as any other run.
"""
