from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gridbench.engine.core.clock import MINUTE, Grid
from gridbench.engine.study.screening import screen
from gridbench.engine.study.series import Meter, Readings, Series
from gridbench.kernels.internal.screening import (
    ScreeningRules,
    SpellRules,
    daily_extremes,
    lone_spikes,
    screen_readings,
    wrong_spell,
)

STEP = 30 * MINUTE
RULES = ScreeningRules(2.0, 5.0, 2, 4, 10.0, 50.0, 6, 0.01, 0.25, 20, 9.0, 3.0, 0.0)


def slow_screen(power, is_code, low, high, rules):
    believed, doubts, streak = [low, high], {}, []
    on_arrival = np.zeros(len(power), bool)

    def plausible(value):
        size = max(map(abs, believed))
        return min(2 * min(believed), -size / 2) <= value <= max(2 * max(believed), size / 2)

    def count(positions, value):
        alike = [at for at in doubts if 0.5 <= doubts[at] / value <= 2]
        repeats = {b for a, b in pairwise(alike) if doubts[a] == doubts[b]}
        largest = max(map(abs, believed))
        stuck = largest >= rules.idle_power and abs(value) > rules.absurd_size * largest
        return sum(
            rules.repeat_weight * (not stuck) if at in repeats else 1 for at in alike if at in positions
        )

    for at, value in enumerate(power):
        if np.isnan(value):
            continue
        accepted = plausible(value)
        if not accepted and not is_code[at]:
            doubts = {p: v for p, v in doubts.items() if p > at - rules.memory} | {at: value}
            streak.append(at)
            largest = max(map(abs, believed))
            step = abs(value) <= rules.step_size * max(np.sign(value) * np.array(believed))
            reverse = (value > 0) != (max(believed) > -min(believed))
            reverse = reverse and not step and largest >= rules.idle_share * abs(value)
            wrong_unit = largest >= rules.idle_power and abs(value) > rules.wrong_unit_size * largest
            if reverse or wrong_unit or abs(value) > max(rules.absurd_size * largest, rules.absurd_power):
                accepted = count(doubts, value) >= rules.absurd_count
            else:
                accepted = count(doubts, value) >= rules.recurring_count
                accepted = accepted or (step and count(streak, value) >= rules.step_count)
        if accepted:
            believed, streak = [*believed, value], []
        on_arrival[at] = not accepted
    return on_arrival, on_arrival & (is_code | [not plausible(value) for value in power])


@given(st.lists(st.sampled_from([1, 2, 5, 5.5, 6, 15, 16, -3, -20, -21, 99, 900, np.nan]), min_size=1))
def test_the_kernel_equals_its_twin(values):
    power = np.repeat(np.array(values, float), 2)
    found, expected = (judge(power, power == 99, 1.0, 2.0, RULES) for judge in (screen_readings, slow_screen))
    np.testing.assert_array_equal(found, expected)


def load(days=60):
    wave = 10 + 3 * np.sin(np.arange(48 * days) * np.pi / 24)
    return wave + np.random.default_rng(0).normal(0, 0.3, len(wave))


@given(st.integers(48, 48 * 60), st.integers(0, 2**32))
def test_later_readings_change_no_doubt(known, seed):
    random, power = np.random.default_rng(seed), load()
    for start in random.choice(len(power), 6):
        power[start : start + random.integers(1, 60)] *= random.choice([-8, 3, 20, 1000])
    then, now = screen(power[:known], STEP), screen(power, STEP)
    np.testing.assert_array_equal(then.doubted, now.doubted[:known])
    for early, late in zip(
        then.withdrawals, [each for each in now.withdrawals if each.known <= known], strict=True
    ):
        assert early.known == late.known
        np.testing.assert_array_equal(early.hidden, late.hidden[:known])


@pytest.mark.parametrize("start", [0, 5, 1500])
@pytest.mark.parametrize("value", [-9999, -9.999, 9999, 1e30, 32767, 40, -30])
def test_a_wild_reading_is_impossible(start, value):
    power = load()
    power[start] = value
    assert np.flatnonzero(screen(power, STEP).impossible).tolist() == [start]


@pytest.mark.parametrize(
    ("length", "fault"),
    [
        (1000, lambda power: np.full_like(power, -9.999)),  # an error code, in kW
        (300, lambda power: 1000 * power),  # a wrong unit
        (300, lambda power: power - 110),  # one of several transducers at the foot of its range
        (20, lambda power: np.full_like(power, 45)),  # one stuck at the top
        (500, lambda power: np.full_like(power, 300)),  # and for ten days, far above it
    ],
)
def test_a_spell_of_wild_readings_is_impossible(length, fault):
    power = load()
    power[1000 : 1000 + length] = fault(power[1000 : 1000 + length])
    assert np.flatnonzero(screen(power, STEP).impossible).tolist() == list(range(1000, 1000 + length))


@pytest.mark.parametrize(
    ("length", "factor", "withheld"), [(1, 1.8, 0), (6, 3, 3), (2000, 4, 3), (2000, 30, 24), (50, 0.01, 0)]
)
def test_real_peaks_and_steps_are_scored_whole_and_soon_reach_the_models(length, factor, withheld):
    power = load()
    power[780 : 780 + length] *= factor
    found = screen(power, STEP)
    assert not found.impossible.any()
    assert found.doubted.sum() <= withheld


@pytest.mark.parametrize(("start", "length"), [(1000, 300), (0, 30), (10, 14)])
def test_a_wrong_unit_is_impossible_at_a_small_feeder_and_on_the_first_day(start, length):
    power = load() / 40
    power[start : start + length] *= 1000
    assert np.flatnonzero(screen(power, STEP).impossible).tolist() == list(range(start, start + length))


def test_a_generator_that_draws_power_at_rest_is_believed_when_it_runs():
    power = np.random.default_rng(0).normal(-0.2, 0.01, (60, 48))
    power[10:, 34:38] *= -50
    found = Series(Meter("peaker", "generator"), Readings(Grid(STEP), 0, power.ravel())).screening
    assert not found.impossible.any()
    assert not found.doubted[48 * 17 :].any()


def test_a_lone_spike_is_not_scored_even_where_real_load_has_been_as_high():
    power = load(200)
    power[500:550] *= 3
    power[[4000, 6000]] = 35, -12
    assert np.flatnonzero(screen(power, STEP).impossible).tolist() == [4000, 6000]


@given(st.lists(st.sampled_from([1, 2, 5, 12, -3, np.nan]), min_size=1))
def test_lone_spikes_equal_their_twin(values):
    def outside(value, low, high):
        half = max(abs(low), abs(high)) / 2
        return value < min(2 * low, -half) or value > max(2 * high, half)

    expected = np.zeros(len(values), bool)
    for at in range(1, len(values) - 1):
        before, value, after = values[at - 1 : at + 2]
        if not np.isnan(before + after):
            expected[at] = outside(value, 1, 2) and outside(value, *sorted((before, after)))
    np.testing.assert_array_equal(lone_spikes(np.array(values, float), 1.0, 2.0, 2.0), expected)


def test_a_generator_that_runs_for_an_hour_a_day_is_believed():
    power = np.random.default_rng(0).normal(0, 0.01, 48 * 60)
    power[48 * 10 + 34 :: 48] += 20
    power[48 * 10 + 35 :: 48] += 20
    assert not screen(power, STEP).impossible.any()
    assert not screen(power, STEP, rating=20).doubted[48:].any()


def test_a_series_that_is_nearly_always_idle_takes_its_capacity_from_its_busy_hours():
    power = load(400)
    power[144:] = 0.001
    assert 6 < Series(Meter("idle"), Readings(Grid(STEP), 0, power)).capacity() < 14


@given(st.lists(st.sampled_from([1, 2, -3, 9, np.nan])), st.integers(1, 3))
def test_daily_extremes_equal_their_twin(values, per_day):
    power = np.array(values, float)
    believed = np.flatnonzero(power < 9)
    days = believed[: len(believed) // per_day * per_day].reshape(-1, per_day)
    expected = np.abs(power[days]).max(axis=1), power[days].min(axis=1), np.append(0, days[:, -1] + 1)
    for found, twin in zip(daily_extremes(power, power == 9, per_day), expected, strict=True):
        np.testing.assert_array_equal(found, twin)


@given(st.lists(st.sampled_from([0.0, 1.0, 1.0, 1.0, 3.0, 7.0, 30.0]), min_size=6), st.integers(0, 8))
def test_wrong_spells_equal_their_twin(peaks, since):
    def twin():
        for known in range(max(since + 1, 3), len(peaks) + 1):
            stop, after = known - 2, max(peaks[known - 2 : known])
            high = [day for day in range(max(stop - 3, 0), stop) if peaks[day] > 2 * after]
            if after and high:
                peak, earlier = max(peaks[high[0] : stop]), peaks[: high[0]]
                around = max([after, *earlier[-2:]])
                if peak > (5 if len(earlier) >= 2 else 20) * around and peak > 2 * max(earlier, default=0):
                    return known, high[0], stop, around
        return 0, 0, 0, 0

    assert (
        wrong_spell(np.array(peaks), np.array(peaks) > 0, since, SpellRules(5.0, 20.0, 2.0, 3, 2, 2))
        == twin()
    )


@pytest.mark.parametrize("size", [1, 0.003])
@pytest.mark.parametrize(
    ("start", "factors", "days"),
    [
        (0, np.full(60, 1000), 4),
        (0, np.full(48 * 30, 1000), 15),
        (1000, np.full(96, 10), 4),
        (1000, np.full(48 * 12, 10), 4),
        (1020, 1.9 ** np.arange(1, 7), 4),
    ],
)
def test_a_believed_spell_is_withdrawn_once_the_load_has_come_back(size, start, factors, days):
    power, stop = size * load(), start + len(factors)
    power[start:stop] *= factors
    power[-100] *= 8  # which the spell would have made plausible
    found = screen(power, STEP)
    (withdrawal,) = found.withdrawals
    assert stop < withdrawal.known <= stop + 48 * days
    start += factors[0] < 2  # a ramp's first reading is plausible
    for mask in (withdrawal.hidden, found.impossible):
        assert np.flatnonzero(mask).tolist() == [*range(start, stop), len(power) - 100]


@pytest.mark.parametrize(("days", "factor"), [(2, 4), (20, 10), (5, 0.1)])
def test_a_modest_spell_or_a_long_one_is_not_withdrawn(days, factor):
    power = load()
    power[1000 : 1000 + 48 * days] *= factor
    found = screen(power, STEP)
    assert not found.withdrawals and not found.impossible.any()


def test_spells_that_keep_coming_are_real():
    power = load(200).reshape(-1, 48)
    power[20::30] *= 10
    found = screen(power.ravel(), STEP)
    assert len(found.withdrawals) == 2 and not found.impossible.any()
