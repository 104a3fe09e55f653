"""`chaoslab verify`: the probes and short scenarios on a target, with one verdict."""
