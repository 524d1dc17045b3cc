"""Where measurements go: a JSON file, and a table between two markers of a docs page."""

import json
import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def record(name, rows):
    """Merge `rows` into `docs/data/<name>.json`, and return all that the file then holds."""
    path = DOCS / "data" / f"{name}.json"
    merged = (json.loads(path.read_text()) if path.exists() else {}) | rows
    lines = (f"{json.dumps(key)}: {json.dumps(row)}" for key, row in merged.items())
    path.parent.mkdir(exist_ok=True)
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return merged


def write_table(page, marker, header, rows):
    """Replace what `page` holds between `<!-- marker -->` and `<!-- end -->`, and print it."""
    lines = (
        "| " + " | ".join(map(str, row)) + " |" for row in [header, ["---"] * len(header), *rows]
    )
    table, path = "\n".join(lines), DOCS / page
    print(table)
    block = re.compile(f"(<!-- {marker} -->).*?(<!-- end -->)", re.DOTALL)
    text = block.sub(lambda match: f"{match[1]}\n\n{table}\n\n{match[2]}", path.read_text("utf-8"))
    path.write_text(text, "utf-8")


def save_figure(figure, name):
    figure.savefig(DOCS / "figures" / f"{name}.png", dpi=100)
