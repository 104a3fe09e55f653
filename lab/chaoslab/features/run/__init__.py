"""`chaoslab run`: prepares the runs, plays them on an engine, stores them and reports on them."""
