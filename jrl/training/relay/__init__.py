"""Relaying steps between compiled code and envs that step in Python, to train and to play."""
