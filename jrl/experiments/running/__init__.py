"""Training many runs at once, on all cores and devices."""
