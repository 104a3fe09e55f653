"""Which safeguard does each transport need? From marked runs to a grid, charts and a page."""
