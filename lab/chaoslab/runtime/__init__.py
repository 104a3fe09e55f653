"""What every part runs on: the scheduler, the clocks, byte streams, processes and the recorder."""
