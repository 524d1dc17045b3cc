"""Algorithms that learn a game by playing every seat."""
