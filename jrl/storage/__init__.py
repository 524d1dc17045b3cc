"""What is kept on disk: Orbax arrays by key path, beside JSON. Nothing in a file is executed."""

from jrl.storage.checkpoints import load, save
from jrl.storage.exporting import export

__all__ = ["export", "load", "save"]
