"""From what was asked for to the runs to make, and who does what when in each."""
