"""What earlier releases stored, in today's terms. No other part of jrl names a format or a release.

formats       the formats' numbers, and how their files differ
records       the keys of descriptions, and of the records of sweeps and searches
algorithms    their classes and fields
arrays        the arrays of a checkpoint
envs          how an env was taken in
spaces        the spaces that it was taken to have
readings      how networks read its observations
edits         the hashes by which edited code is known
corrections   what was learned otherwise, so that no new work may be mixed with it
"""
