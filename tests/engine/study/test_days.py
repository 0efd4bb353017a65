from datetime import date

import numpy as np
import pytest

from gridbench.engine.study.calendar import day_number
from gridbench.engine.study.days import describe_days


@pytest.mark.parametrize(
    ("region", "in_lieu", "holiday"),
    [
        ("GB-ENG", date(2022, 1, 3), date(2021, 1, 1)),
        ("GB-ENG", date(2020, 12, 28), date(2019, 12, 26)),
        ("US", date(2021, 12, 31), date(2021, 1, 1)),
        ("US", date(2020, 7, 3), date(2019, 7, 4)),
        ("GB-SCT", date(2025, 12, 1), date(2023, 11, 30)),
        ("CA-ON", date(2022, 12, 26), date(2023, 12, 26)),  # two holidays on one day
    ],
)
def test_a_day_in_lieu_is_the_same_occasion_as_its_holiday(region, in_lieu, holiday):
    days = describe_days(np.array([day_number(in_lieu), day_number(holiday)]), region)
    assert days.holiday.all() and days.occasion[0] == days.occasion[1] > 0
