"""Draws random fault schedules for one strategy, and shrinks one that does harm."""
