"""A device that runs a user's own client, which the lab can see only from outside."""
