"""The commands that are built on runs, or that probe a target."""
