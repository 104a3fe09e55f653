"""From a workload to one recommended pattern, its timers, and the harm that it saves."""
