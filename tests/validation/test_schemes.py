"""Which rows each scheme holds out, and what it refuses."""

import numpy as np
import pandas as pd
import pyproj
import pytest
from scipy import spatial

import fieldfit as ff
from fieldfit.validation.cohort import cohort_of
from fieldfit.validation.folds import new_deck
from tests.support import quick, surveyed


def plain(data, formula="z ~ w"):
    return ff.fit(formula, data, engine="laplace", seed=1)


def plan_of(fit, scheme, seed=0):
    return scheme.plan(new_deck(cohort_of({"model": fit._result}), np.random.default_rng(seed)))


@pytest.fixture(scope="module")
def survey():
    data = surveyed(150, reach=0.2)
    return data.assign(plot=np.arange(150) % 7, day=np.arange(150) % 5 * 10)


@pytest.fixture(scope="module")
def fit(survey):
    return plain(survey)


SCHEMES = [
    ff.KFold(7),
    ff.Groups("plot"),
    ff.Groups("plot", 3),
    ff.Blocks(),
    ff.Blocks(0.3, 4),
    ff.BufferedLOO(0.1),
]


@pytest.mark.parametrize("scheme", SCHEMES, ids=repr)
def test_each_row_is_held_out_once_whatever_the_row_order(survey, fit, scheme):
    found = ff.cross_validate(fit, scheme).predictions.set_index("row")
    assert sorted(found.index) == list(survey.index)
    shuffled = ff.cross_validate(plain(survey.sample(frac=1, random_state=1)), scheme).predictions
    again = shuffled.set_index("row").loc[found.index]
    assert again["fold"].equals(found["fold"])
    np.testing.assert_allclose(again["mean"], found["mean"], atol=1e-3)


def test_random_folds_are_even_and_follow_the_seed(fit):
    first, same, other = (plan_of(fit, ff.KFold(4), seed).tests for seed in (1, 1, 2))
    assert sorted(map(len, first)) == [37, 37, 38, 38]
    assert np.array_equal(first[0], same[0])
    assert not np.array_equal(first[0], other[0])


def test_groups_and_squares_are_never_split(survey, fit):
    squares = ((survey[["x", "y"]] - survey[["x", "y"]].min()) // 0.3) @ [1, 10]
    for scheme, groups in ((ff.Groups("plot", 3), survey["plot"]), (ff.Blocks(0.3, 4), squares)):
        folds = ff.cross_validate(fit, scheme).predictions["fold"]
        assert (folds.groupby(groups).nunique() == 1).all()
        assert folds.nunique() == scheme.k


def test_blocks_do_not_overlap(survey, fit):
    points = survey[["x", "y"]].to_numpy()
    for tests in plan_of(fit, ff.Blocks()).tests:
        inside = (points >= points[tests].min(axis=0)) & (points <= points[tests].max(axis=0))
        assert inside.all(axis=1).sum() == len(tests) == 15


def test_a_buffer_hides_exactly_the_rows_within_it(survey, fit):
    distances = spatial.distance.squareform(spatial.distance.pdist(survey[["x", "y"]]))
    in_space = plan_of(fit, ff.BufferedLOO(0.25, 12))
    in_time = plan_of(fit, ff.BufferedLOO(0.25, 12, time="day", time_radius=10))
    assert len(in_space.tests) == len(in_time.tests) == 12
    for plan, days in ((in_space, np.inf), (in_time, 10)):
        for fold, (row,) in enumerate(plan.tests):
            near = (distances[row] <= 0.25) & (abs(survey.day - survey.day[row]) <= days)
            assert list(plan.hidden(fold)) == list(np.flatnonzero(near))


def test_a_time_buffer_counts_dates_in_days(survey):
    dated = survey.assign(day=pd.Timestamp("2026-03-01") + pd.to_timedelta(survey.day, "D"))
    scheme = ff.BufferedLOO(0.3, 10, time="day", time_radius=15)
    by_date, by_number = (ff.cross_validate(plain(each), scheme) for each in (dated, survey))
    assert by_date.folds.equals(by_number.folds)
    assert "within 15 days" in repr(by_date)


def test_a_buffer_around_degrees_is_in_metres(survey):
    data = survey.assign(lon=8 + survey.x / 25, lat=60 + survey.y / 50).drop(columns=["x", "y"])
    plan = plan_of(plain(data), ff.BufferedLOO(600, 10))
    for fold, (row,) in enumerate(plan.tests):
        centre = np.tile(data.loc[row, ["lon", "lat"]].to_numpy(float), (len(data), 1)).T
        metres = pyproj.Geod(ellps="WGS84").inv(*centre, data.lon, data.lat)[2]
        assert set(np.flatnonzero(metres < 598)) <= set(plan.hidden(fold))
        assert metres[plan.hidden(fold)].max() < 602


def test_the_default_radius_is_the_range_up_to_a_cap(survey):
    short = plain(survey, "z ~ w + gp(x, y)")
    median = np.median(short._result.marginals["gp(x, y).range"])
    assert plan_of(short, ff.BufferedLOO()).radius == pytest.approx(median)
    long = plain(wide := surveyed(150, reach=2.0, noise=0.1), "z ~ w + gp(x, y)")
    cap = spatial.distance.pdist(wide[["x", "y"]]).max() / 4
    assert plan_of(long, ff.BufferedLOO()).radius == pytest.approx(cap)


@pytest.mark.parametrize("scheme", [ff.KFold(5), ff.Blocks(k=4), ff.BufferedLOO(0.1)], ids=repr)
def test_the_rows_of_a_unit_stay_together(survey, scheme):
    rng, unit = np.random.default_rng(0), np.arange(150) // 3
    readings = rng.standard_normal(50)[unit] + rng.normal(0, 0.3, (2, 50))[:, unit]
    data = survey.assign(unit=unit, a=readings[0], b=readings[1])
    plan = plan_of(quick(["z ~ v", "v ~ measured(a, b, unit=unit)"], data, 10), scheme)
    for fold, tests in enumerate(plan.tests):
        for rows in (tests, plan.hidden(fold)):
            assert set(np.bincount(unit[rows])) <= {0, 3}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ff.KFold(151), r"more folds \(151\) than rows \(150\)"),
        (lambda: ff.Groups("plot", 8), r"more folds \(8\) than groups: 'plot' has 7 levels"),
        (lambda: ff.Groups("plto"), "plot"),
        (lambda: ff.Blocks(0.6, 5), r"more folds \(5\) than blocks: the data fill 4"),
        (lambda: ff.Blocks(coords=["x", "north"]), "north"),
        (lambda: ff.BufferedLOO(2.0), "buffer leaves no training data.*smaller radius"),
        (lambda: ff.BufferedLOO(), "no field in x and y.*Give radius="),
        (lambda: ff.BufferedLOO(0.1, 200), r"more folds \(200\) than places"),
        (lambda: ff.BufferedLOO(0.1, time="day"), "both time= .* and time_radius="),
        (lambda: ff.BufferedLOO(-1), "radius= must be a number"),
        (lambda: ff.KFold(1), "at least 2"),
        (lambda: ff.KFold, "scheme must be like"),
    ],
)
def test_refusals(fit, make, message):
    with pytest.raises(ff.InputError, match=message):
        ff.cross_validate(fit, make())


@pytest.mark.parametrize("scheme", [ff.Blocks(1e-4), ff.BufferedLOO(1e-4, 10)], ids=repr)
def test_a_length_too_short_to_matter_warns(fit, scheme):
    with pytest.warns(ff.FitWarning, match="holds a second place"):
        ff.cross_validate(fit, scheme)


def test_a_loaded_fit_never_takes_unused_text_for_numbers(survey, tmp_path):
    dates = (pd.Timestamp("2026-03-01") + pd.to_timedelta(survey.day, "D")).astype(str)
    fresh = plain(survey.assign(date=dates, east=[*survey.x[1:], "n.d."]))
    fresh.save(tmp_path / "saved.fit")
    loaded, scheme = (
        ff.load(tmp_path / "saved.fit"),
        ff.BufferedLOO(0.3, time="date", time_radius=15),
    )
    assert ff.cross_validate(loaded, scheme).folds.equals(ff.cross_validate(fresh, scheme).folds)
    with pytest.raises(ff.InputError, match="'east' should be numeric"):
        ff.cross_validate(loaded, ff.Blocks(coords=["east", "y"]))


def test_a_wild_prediction_is_named(survey):
    data = survey.assign(z=np.exp(survey.z), w=np.r_[40, survey.w[1:]])
    with pytest.warns(ff.FitWarning, match=r"predictions for row 0 \(.*decide rmse"):
        ff.cross_validate(plain(data, "log(z) ~ w"))


def test_a_buffer_that_starves_some_folds_keeps_the_rest(fit):
    with pytest.warns(ff.FitWarning, match="buffer leaves no training data"):
        found = ff.cross_validate(fit, ff.BufferedLOO(0.75, 30))
    assert 0 < len(found.predictions) == (found.folds["training"] >= 2).sum() < 30


def test_a_fold_that_lacks_a_level_names_it_and_scores_the_other_rows(survey):
    data = survey.assign(soil=np.where(survey.w > 0, "clay", "loam"))
    data.loc[[0, 7], "soil"] = "peat"
    with pytest.warns(ff.FitWarning, match="fold plot 0 lack level 'peat' of 'soil', so 2 rows"):
        found = ff.cross_validate(plain(data, "z ~ w + soil"), ff.Groups("plot"))
    assert set(data.index) - set(found.predictions["row"]) == {0, 7}
