"""A file for each outside suite, which maps its conventions onto jrl's."""
