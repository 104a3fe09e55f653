"""How a run is wired together, and the two engines that play it."""
