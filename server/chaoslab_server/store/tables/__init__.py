"""The store's queries beyond jobs, events and keys, a file for each concern."""
