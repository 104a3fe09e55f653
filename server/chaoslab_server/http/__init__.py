"""The HTTP side: routes, access, and the forms of requests and answers."""
