from datetime import UTC, datetime

import numpy as np
import pytest

from gridbench.engine.backtest.origins import daily_origins, origin_turns
from gridbench.engine.core.clock import DAY, HOUR, MINUTE, from_datetime, show, to_datetime
from gridbench.engine.core.zones import local_time, open_zone, utc_time, zone_rules
from gridbench.engine.study.settings import StudySettings

ZONES = (
    "Europe/Dublin America/Vancouver Australia/Lord_Howe Africa/Casablanca Pacific/Apia Asia/Gaza Etc/GMT+5"
)


@pytest.mark.parametrize("name", ZONES.split())
def test_conversions_agree_with_zoneinfo(name):
    zone, anywhere = open_zone(name), np.random.default_rng(0).integers(400, 47_000, 500) * DAY
    around = zone_rules(name).changes[:, None] + np.array([-61, -30, -1, 0, 29, 60]) * MINUTE
    times = np.append(anywhere, around)
    clocks = [to_datetime(time).astimezone(zone) for time in times]
    wall = local_time(times, name)
    assert list(wall) == [from_datetime(clock.replace(tzinfo=UTC)) for clock in clocks]
    folded = [clock.fold for clock in clocks]
    assert (np.where(folded, utc_time(wall, name, after_change=True), utc_time(wall, name)) == times).all()


def test_local_origins_follow_the_clocks():
    settings = StudySettings(origin_time=["00:30", "09:00"], origin_timezone="Europe/London")
    since = from_datetime(datetime(2024, 3, 31, tzinfo=UTC))
    origins = daily_origins(settings, since, since + DAY + 9 * HOUR)
    assert [show(origin)[5:] for origin in origins] == [
        "03-31 00:30Z",
        "03-31 08:00Z",
        "03-31 23:30Z",
        "04-01 08:00Z",
    ]
    assert list(origin_turns(settings, origins)) == [0, 1, 0, 1]


@pytest.mark.parametrize("given", [9, 9.3, [6, 18]])
def test_an_origin_time_is_not_a_number_of_seconds(given):
    with pytest.raises(ValueError, match='like "09:00"'):
        StudySettings(origin_time=given)
