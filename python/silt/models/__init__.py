"""Models that are Python functions, in a project's models/*.py."""
