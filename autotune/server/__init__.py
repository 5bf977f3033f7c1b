"""The tuning server: its routes, and the child processes that do its work."""
