import pytest

from jrl.cli.lists import axis_values, split_list
from jrl.cli.settings_file import read_settings
from jrl.core.inputs import as_float, as_int


@pytest.mark.parametrize(
    "text", ["1,500,000", "1.500.000", "1 500 000", "1'500'000", "1_500_000", "1.5M", " 1500k"]
)
def test_a_whole_number_with_one_reading_is_read(text):
    assert as_int(text, "steps") == 1_500_000


@pytest.mark.parametrize(
    ("text", "number"),
    [("0,99", 0.99), ("9.810", 9.81), ("1.234,5", 1234.5), ("\N{MINUS SIGN}1e-3", -0.001)],
)
def test_so_is_a_float(text, number):
    assert as_float(text, "gravity") == number


@pytest.mark.parametrize(
    ("read", "text", "readings"),
    [
        (as_int, "100.000", "100000 or 100"),
        (as_int, "100,000", "100000 or 100"),
        (as_float, "1,500", "1500 or 1.5"),
        (as_float, "9,8", "9.8 or a list"),
    ],
)
def test_one_with_two_readings_is_refused_with_both(read, text, readings):
    with pytest.raises(ValueError, match=f"could be {readings}"):
        read(text, "steps")


@pytest.mark.parametrize("text", ["1,500", "500,12,500", "8,192", "0,01", "[20,000]"])
def test_a_list_that_may_be_one_number_is_refused(text):
    with pytest.raises(ValueError, match=r"Write [\d.]+ for the number, or \[\d+,\d+\]"):
        axis_values("learning_starts", text, False)


@pytest.mark.parametrize("text", ["64,128", "8,128", "50,100", "[1,500]", "1, 500", "1e-3,100"])
def test_other_lists_have_their_two_values(text):
    assert len(axis_values("batch_size", text, False)) == len(split_list([text])) == 2


def test_a_settings_file_is_read_by_the_same_rule(tmp_path):
    (tmp_path / "a.toml").write_text("steps = 100.000\ngamma = 1.000\nseeds = 4.0")
    settings = read_settings(tmp_path / "a.toml")
    assert (as_float(settings["gamma"], "gamma"), as_int(settings["seeds"], "seeds")) == (1, 4)
    with pytest.raises(ValueError, match="100000 or 100"):
        as_int(settings["steps"], "steps")
