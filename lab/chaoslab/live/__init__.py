"""The `live` engine: TCP sockets on loopback, the wall clock, Toxiproxy and Locust."""

LOOPBACK = "127.0.0.1"
