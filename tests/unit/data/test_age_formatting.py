import pytest

from stationcast.data.formatting import format_age
from stationcast.data.grid import DAY, YEAR


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        (0, "0 minutes"),
        (90, "1 minute"),
        (3599, "59 minutes"),
        (3600, "1 hour"),
        (400 * DAY, "400 days"),
        (2 * YEAR, "2 years"),
    ],
)
def test_formats_age_in_largest_unit_with_correct_plural(seconds, expected):
    assert format_age(seconds) == expected
