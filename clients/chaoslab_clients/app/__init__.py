"""The app: its life cycle, and each operation from the tap to its end on the screen."""
