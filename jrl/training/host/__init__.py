"""Training and playing on envs that step in Python, around the same compiled parts."""
