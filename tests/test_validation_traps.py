"""The ways in which other tools' cross-validations and comparisons go wrong."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fieldfit as ff
from tests.support import square_mesh, surveyed


@pytest.mark.parametrize("origin", [0.0, 512_345.7])
@pytest.mark.parametrize(
    "scheme", [ff.Blocks(0.3), ff.Blocks(0.1, 5), ff.Blocks(0.4, 9), ff.Blocks(k=7)], ids=repr
)
def test_gridded_points_are_each_tested_once_and_no_fold_is_empty(scheme, origin):
    """Many of them lie on the blocks' edges."""
    x, y = origin + 0.1 * np.indices((13, 13)).reshape(2, -1)
    data = {"x": x, "y": y, "z": np.random.default_rng(0).standard_normal(169)}
    found = ff.cross_validate(ff.fit("z ~ 1", data, engine="laplace", seed=1), scheme)
    assert sorted(found.predictions["row"]) == list(range(169))
    assert len(found.folds) == found.predictions["fold"].nunique() == (scheme.k or 10)


@pytest.mark.filterwarnings("ignore:field varies")  # the priors are wrong on purpose
def test_a_spatial_fit_is_refitted_with_its_own_priors_on_the_scale_of_the_counts():
    data = surveyed(120)
    data["count"] = np.random.default_rng(1).poisson(np.exp(1 + data.field))
    priors = {"field.range": "fixed(0.1)", "field.sd": "fixed(0.5)"}
    priors |= {"Intercept": "normal(3, 0.05)"}
    options = {"family": "poisson", "priors": priors, "context": {"mesh": square_mesh(0.03)}}
    formula = "count ~ matern(x, y, mesh=mesh, name='field')"
    fit = ff.fit(formula, data, seed=1, **options)
    found = ff.cross_validate(fit, ff.KFold(3))
    rows = found.predictions[found.predictions["fold"] == 1].set_index("row")
    hidden = data.assign(count=data["count"].mask(data.index.isin(rows.index)))
    expected = ff.fit(formula, hidden, seed=1, **options).predict().loc[rows.index]
    np.testing.assert_allclose(rows["mean"], expected["mean"], rtol=0.02)
    assert (rows["mean"] % 1 > 0).all()
    errors = found.predictions["mean"] - data["count"]
    assert found.scores.loc["rmse", "estimate"] == pytest.approx(np.sqrt(np.mean(errors**2)))


def test_successes_are_compared_with_expected_successes_and_not_with_chances():
    trials = np.arange(20, 80)
    data = {"n": trials, "ill": np.random.default_rng(2).binomial(trials, 0.3)}
    fit = ff.fit("ill | trials(n) ~ 1", data, family="binomial", engine="laplace", seed=1)
    found = ff.cross_validate(fit).predictions
    assert found["observed"].tolist() == data["ill"].tolist()
    np.testing.assert_allclose(found["mean"], 0.3 * trials, rtol=0.08)


@pytest.fixture(scope="module")
def amounts():
    rng = np.random.default_rng(3)
    w = rng.standard_normal(200)
    return pd.DataFrame({"w": w, "y": np.exp(rng.normal(6 + 0.3 * w, 0.5))})


@pytest.mark.parametrize("judge", [ff.compare, ff.cross_validate])
def test_fits_of_different_rows_or_numbers_are_refused(amounts, judge):
    def fit(formula, data):
        return ff.fit(formula, data, engine="laplace", seed=1)

    whole, first = fit("y ~ w", amounts), fit("y ~ w", amounts[:100])
    with pytest.raises(ff.InputError, match=r"different rows \(200 and 100\)"):
        judge({"whole": whole, "first": first})
    with pytest.raises(ff.InputError, match="different numbers"):
        judge({"first": first, "last": fit("y ~ w", amounts[100:])})
    with pytest.raises(ff.InputError, match=r"only if the formula makes it"):
        judge({"y": whole, "logged": fit("y ~ w", amounts.assign(y=np.log(amounts.y)))})


@pytest.mark.filterwarnings("ignore:The leave-one-out criteria of 'y'")
@pytest.mark.parametrize("engine", ["laplace", "mcmc"])
def test_y_and_its_logarithm_are_compared_on_one_scale(amounts, engine):
    fits = {f: ff.fit(f"{f} ~ w", amounts, engine=engine, seed=1) for f in ("y", "log(y)")}
    truth = stats.lognorm.logpdf(amounts.y, 0.5, scale=np.exp(6 + 0.3 * amounts.w)).sum()
    table = ff.compare(fits)
    assert list(table.index) == ["log(y)", "y"]
    logged = table.loc["log(y)"]
    for value in (logged["elpd_loo"], logged["lpml"], -logged["waic"] / 2, -logged["dic"] / 2):
        assert value == pytest.approx(truth, abs=5)  # the Jacobian is about 1,200
    scores = ff.cross_validate(fits).scores["estimate"]
    assert 200 * scores["log(y)", "log"] == pytest.approx(truth, abs=5)
    assert scores["log(y)", "rmse"] == pytest.approx(scores["y", "rmse"], rel=0.05)
