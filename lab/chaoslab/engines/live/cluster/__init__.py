"""A master and its workers, which carry the devices of a live run on other hosts."""
