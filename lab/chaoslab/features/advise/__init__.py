"""From a workload to the pattern that the usual advice picks, and to a test of that pick."""
