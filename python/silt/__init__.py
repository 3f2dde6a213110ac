"""The parts of silt that are written in Python."""
