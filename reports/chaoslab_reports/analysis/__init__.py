"""What the runs say together, as data. The words for it are made in render/."""
