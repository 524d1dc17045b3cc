"""`python -m jrl`."""

from jrl.cli import console

raise SystemExit(console())
