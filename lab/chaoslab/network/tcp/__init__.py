"""TCP as Linux does it, with no I/O."""
