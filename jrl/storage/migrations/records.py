"""Stored JSON with the keys of the present format.

What these return may be written back, so each must leave its own result as it is.
"""

from typing import Any

from jrl.storage.migrations.algorithms import with_todays_fields
from jrl.storage.migrations.formats import edition_in

Stored = dict[str, Any]


def upgraded(description: Stored) -> Stored:
    """Return a description of any format in today's terms. Every reader takes it from here.

    `literal` and `cooperative` are None where only the env's digest can tell, and `readings` is
    the number of a format where only the spaces can.
    """
    later: Stored = {"given": [], "observes": None, "readings": 1, "wrappers": []}
    later |= {"literal": None, "cooperative": None, "edition": edition_in(description)}
    description = later | {"unused": [], "data": None, "opponents": None} | description
    return with_todays_fields(description)


def upgraded_manifest(manifest: Stored) -> Stored:
    """Return the manifest of a checkpoint. That of a sweep's holds no description."""
    return upgraded(manifest) if "settings" in manifest else manifest


def upgraded_sweep(record: Stored) -> Stored:
    """Return a sweep's record. Its `fingerprint` is None until one is taken."""
    later: Stored = {"floats": {}, "jax": {}, "code": {}, "start_from": None, "trials": {}}
    later |= {"keep_best": None, "fingerprint": None}
    # Release 0.2 noted for the whole sweep that it began with the weights of an older run.
    readings = {"readings": record["readings"]} if "readings" in record else {}
    return later | record | {"points": [upgraded(x) | readings for x in record["points"]]}


def upgraded_search(record: Stored) -> Stored:
    """Return a search's record. Its `fingerprints` are None until they are taken."""
    points = {task: upgraded(point) for task, point in record["points"].items()}
    later = {"fingerprints": None, "fresh_seeds": 8} | record
    return {"most_fresh_seeds": later["fresh_seeds"]} | later | {"points": points}
