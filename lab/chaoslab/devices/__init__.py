"""A phone or a browser tab: the platform that an app runs on, and the person who holds it."""
