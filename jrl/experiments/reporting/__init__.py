"""What a user sees of a sweep: progress, results, tables and pictures."""
