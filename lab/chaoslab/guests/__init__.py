"""Guests: users' own code, in child processes that keep in step with the virtual clock."""
