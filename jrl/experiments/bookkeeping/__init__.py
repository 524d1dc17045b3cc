"""How far each run of a sweep has come, in memory or in a directory."""
