"""The algorithms for teams."""
