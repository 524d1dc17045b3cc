import inspect

from tests.public_api import PIN, listing, public_objects


def test_names_and_signatures_are_as_pinned():
    """A released line may only gain optional arguments. `python -m tests.public_api` pins those."""
    assert listing() == PIN.read_text().splitlines()


def test_every_public_name_has_a_docstring():
    own = ((name, value) for name, value in public_objects() if not name.startswith("jrl.testing."))
    assert [name for name, value in own if not inspect.getdoc(value)] == []
