"""The name of the back end inside the server. It stands alone so that the records import little."""

POOL = "pool"  # the database has it as a column's default
