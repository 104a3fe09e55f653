"""The system under test: the reference server, or a target on sockets."""
