"""The `live` engine: TCP sockets on loopback, the wall clock, Toxiproxy and Locust."""
