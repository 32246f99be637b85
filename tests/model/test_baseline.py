import numpy as np
import pytest

from vicinal.model.guarantee.baseline import seasonal_naive

HOUR, DAY = 3600.0, 86_400.0


def forecast(times, targets, *, calendar=True, share=0.8):
    """The phrase, and the forecasts less the truth."""
    cut = int(share * len(times))
    found, phrase = seasonal_naive(times[:cut], targets[:cut], times[cut:], calendar=calendar)
    assert found.dtype == targets.dtype
    return phrase, found - targets[cut:]


def repeating(period, count):
    return np.random.default_rng(period).normal(size=period)[np.arange(count) % period]


@pytest.mark.parametrize(("period", "phrase"), [(24, "the last day"), (168, "the last week")])
@pytest.mark.parametrize("missing", [0, 0.05])
def test_hourly_rows_repeat_their_season(period, phrase, missing):
    kept = np.random.default_rng(0).random(2000) >= missing
    found, errors = forecast(1.7e9 + HOUR * np.arange(2000)[kept], repeating(period, 2000)[kept])
    assert found == phrase and not errors.any()


@pytest.mark.parametrize("years", [3, 40])
def test_months_of_unequal_length_repeat_the_year(years):
    months = np.datetime64("1990-01") + np.arange(12 * years)
    phrase, errors = forecast(months.astype("M8[s]").astype(float), repeating(12, len(months)))
    assert phrase == "the last year" and not errors.any()


@pytest.mark.parametrize(("days", "phrase"), [(1, "the last day"), (7, "the last week")])
def test_rows_of_one_instant_are_matched_by_order_even_across_the_cut(days, phrase):
    times = DAY * (np.arange(24 * 61) // 24)
    found, errors = forecast(times, repeating(24 * days, len(times)))
    assert found == phrase and not errors.any()


def test_irregular_times_take_the_nearest_instant():
    times = np.sort(np.random.default_rng(0).uniform(0, 30 * DAY, 3000))
    phrase, errors = forecast(times, np.sin(2 * np.pi * times / DAY))
    assert phrase == "the last day" and errors.std() < 0.05


@pytest.mark.parametrize("period", [2, 12, 52])
def test_plain_numbers_find_their_season_under_a_trend(period):
    steps = np.arange(600.0)
    phrase, errors = forecast(1400 + steps, repeating(period, 600) + steps / 2000, calendar=False)
    assert phrase == f"the last {period} steps" and np.abs(errors).max() < 0.1


def test_classes_repeat_too():
    classes = np.array([0, 0, 2, 1, 0, 2, 2])[np.arange(200) % 7]
    phrase, errors = forecast(np.arange(200.0), classes, calendar=False)
    assert phrase == "the last 7 steps" and not errors.any()


@pytest.mark.parametrize("calendar", [False, True])
@pytest.mark.parametrize("slope", [0, 1])
def test_a_line_repeats_its_last_value(calendar, slope):
    steps = np.arange(100.0)
    phrase, errors = forecast(DAY * steps, slope * steps, calendar=calendar)
    assert phrase == "the last value" and np.array_equal(errors, slope * (79 - steps[80:]))


@pytest.mark.parametrize("times", [np.arange(0.0), np.arange(5.0), np.zeros(50)])
def test_too_few_rows_or_instants_give_no_forecast(times):
    assert seasonal_naive(times, times, np.array([99.0]), calendar=False) is None
