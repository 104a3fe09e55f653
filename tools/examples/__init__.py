"""`make examples`: verifies the real packages, and checks each verdict against their ledgers."""
