"""A real app behind the link and the gateway.

app's socket ── tap ── link ── gateway ── translator ── target's socket

The tap is on the app's side of the link, so it sees all that the app sends and only what it gets.
"""
