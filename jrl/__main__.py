"""`python -m jrl`."""

from jrl.cli import main

raise SystemExit(main())
