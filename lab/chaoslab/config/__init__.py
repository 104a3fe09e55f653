"""Reading TOML files: units, spelling and errors, for scenarios and targets alike."""
