"""The probes, grouped by what they probe."""
