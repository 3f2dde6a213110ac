"""Makes the wheel and the archive from a build."""
