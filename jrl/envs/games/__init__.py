"""Games in which the players take turns."""
