"""Programs for developing chaoslab. They are not in the wheel."""
