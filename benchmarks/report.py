"""Where measurements go: a JSON file, and a table between two markers of a docs page."""

import json
import re
from pathlib import Path

from jrl.core.files import replacing, write_text

DOCS = Path(__file__).parent.parent / "docs"


def record(name, rows):
    """Merge `rows` into `docs/data/<name>.json`, and return all that the file then holds."""
    path = DOCS / "data" / f"{name}.json"
    merged = (json.loads(path.read_text()) if path.exists() else {}) | rows
    lines = (f"{json.dumps(key)}: {json.dumps(row)}" for key, row in merged.items())
    write_text(path, "{\n" + ",\n".join(lines) + "\n}\n")
    return merged


def write_table(page, marker, header, rows):
    """Replace what `page` holds between `<!-- marker -->` and `<!-- end -->`, and print it."""
    lines = (
        "| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows]
    )
    table, path = "\n".join(lines), DOCS / page
    print(table)
    block = re.compile(f"(<!-- {marker} -->).*?(<!-- end -->)", re.DOTALL)
    text, found = block.subn(lambda x: f"{x[1]}\n\n{table}\n\n{x[2]}", path.read_text("utf-8"))
    if not found:
        raise ValueError(f"{page} has no <!-- {marker} --> for this table.")
    write_text(path, text)


def save_figure(figure, name):
    with replacing(DOCS / "figures" / f"{name}.png") as draft:
        figure.savefig(draft, dpi=100)
