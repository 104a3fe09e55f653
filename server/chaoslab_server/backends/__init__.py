"""BullMQ and Temporal. They need asyncio, so all but `process.py` runs in a process of its own."""
