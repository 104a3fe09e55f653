"""BullMQ and Temporal in a live run: what they need, a private one, and its worker."""
