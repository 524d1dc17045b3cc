import collections
import dataclasses
import inspect

import jrl
from tests.public_api import PIN, listing, public_objects


def test_names_and_signatures_are_as_pinned():
    """A released line may only gain optional arguments. `python -m tests.public_api` pins those."""
    assert listing() == PIN.read_text().splitlines()


def is_documented(value):
    """Dataclasses, NamedTuples and settings get a docstring even if nobody wrote one."""
    if not inspect.isclass(value):
        return bool(inspect.getdoc(value))
    automatic = f"{value.__name__}(", f"The settings of {value.__name__}."
    return bool(value.__doc__) and not value.__doc__.startswith(automatic)


def test_every_public_name_has_a_docstring_that_someone_wrote():
    own = ((name, value) for name, value in public_objects() if not name.startswith("jrl.testing."))
    assert [name for name, value in own if not is_documented(value)] == []


def test_an_automatic_docstring_does_not_count():
    bare = dataclasses.make_dataclass("Bare", ["x"]), collections.namedtuple("Bare", ["x"])
    assert not any(map(is_documented, [*bare, type("Bare", (jrl.DQN,), {})]))
