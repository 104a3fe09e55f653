"""Renders the pages again from the data that is there, as after a change to a template."""

from .pages import updating

with updating():
    pass
