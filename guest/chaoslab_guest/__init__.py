"""What runs beside a user's Python code, in its interpreter, to put it on the virtual clock."""
