"""One device's network: packets are lost, and TCP turns that into delay. It does no I/O."""
