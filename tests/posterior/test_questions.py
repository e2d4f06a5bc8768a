"""What a Fit answers, against arithmetic on its own draws or on the data."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import fieldfit as ff
from tests.support import quick


@pytest.fixture(scope="module")
def fit(_trial):
    return ff.fit("yield ~ variety + N + I(N^2) + (1 | block)", _trial, engine="mcmc", seed=1)


def test_the_summary_describes_the_draws(fit):
    summary, draws = fit.summary(0.8), fit.draws["(1|block).sd"]
    assert list(summary) == ["mean", "sd", "median", "mode", "lower", "upper", "ess", "rhat"]
    row = summary.loc["(1 | block).sd"]
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.5, 0.1, 0.9])]
    assert_allclose(row[["mean", "sd", "median", "lower", "upper"]], expected)
    assert row["mode"] < row["median"] < row["mean"]
    shortest = fit.summary(0.8, "hpd").loc["(1 | block).sd"]
    assert shortest.upper - shortest.lower < row.upper - row.lower
    assert np.mean((shortest.lower <= draws) & (draws <= shortest.upper)) == pytest.approx(
        0.8, abs=0.002
    )
    assert summary.ess.min() >= 400
    assert summary.rhat.max() <= 1.01


def test_predictions_describe_their_draws(fit, trial):
    new = trial.iloc[[30, 2, 11]]
    draws, predicted = fit.predict_draws(new).reshape(-1, 3), fit.predict(new, level=0.9, above=8)
    assert list(predicted) == ["mean", "sd", "lower", "upper", "extrapolated", "p_above"]
    assert list(predicted.index) == [30, 2, 11]
    assert_allclose(predicted[["lower", "upper"]].T, np.quantile(draws, [0.05, 0.95], axis=0))
    assert_allclose(predicted.p_above, (draws > 8).mean(axis=0))
    noise = (fit.predict_draws(new, "response") - fit.predict_draws(new)) / fit.draws["sigma"][
        ..., None
    ]
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001


def test_an_excluded_term_needs_no_column(fit):
    draws = fit.predict_draws({"variety": ["birch"], "N": [0]}, exclude=["(1 | block)"])[..., 0]
    assert_allclose(draws, fit.draws["Intercept"] + fit.draws["variety[T.birch]"])


def test_repeated_rows_get_their_own_new_observations(fit, trial):
    noise = fit.predict_draws(trial.iloc[[0, 0]], "response") - fit.predict_draws(trial.iloc[[0]])
    assert abs(np.corrcoef(noise.reshape(-1, 2).T)[0, 1]) < 0.06


def test_means_and_contrasts(fit, trial):
    assert_allclose(
        fit.means("variety")["mean"], trial.groupby("variety")["yield"].mean(), atol=0.005
    )
    assert fit.means(["variety", "N"]).index.names == ["variety", "N"]
    contrast, difference = (
        fit.contrast("variety"),
        fit.draws["variety[T.cedar]"] - fit.draws["variety[T.birch]"],
    )
    assert list(contrast.index) == ["birch - ash", "cedar - ash", "cedar - birch"]
    assert_allclose(
        contrast.loc["cedar - birch", ["mean", "sd"]], [difference.mean(), difference.std(ddof=1)]
    )
    assert contrast.p_positive.tolist() == [1, 0, 0]
    assert_allclose(fit.contrast("variety", by="N").loc[70.0], contrast)


def test_means_average_on_the_responses_scale(trial):
    fit = quick(
        "n ~ variety + ph", trial.assign(n=np.round(np.exp(trial.ph - 3))), family="poisson"
    )
    expected = fit.predict_draws(trial.assign(variety="birch")).mean(axis=-1)
    assert_allclose(
        fit.means("variety").loc["birch", ["mean", "sd"]], [expected.mean(), expected.std(ddof=1)]
    )


@pytest.mark.parametrize("ratio", [0, 0.02])
def test_the_optimum_of_a_parabola(fit, ratio):
    exact = fit.derive(lambda draws: (ratio - draws["N"]) / (2 * draws["I(N^2)"])).iloc[0]
    found = fit.optimum("N", price_ratio=ratio, by="variety")
    for column in ("mean", "sd", "lower", "upper"):
        assert_allclose(found[column], exact[column], rtol=1e-6)
    assert exact.lower < (0.06 - ratio) / 0.0004 < exact.upper
    assert (found.p_edge == 0).all()
    assert found.response_mean["birch"] - found.response_mean["ash"] == pytest.approx(0.8, abs=0.15)


def test_an_optimum_at_the_edge_says_so(fit):
    with pytest.warns(ff.FitWarning, match="at an end of the values"):
        assert fit.optimum("N", price_ratio=1).iloc[0][["mean", "p_edge"]].tolist() == [0, 1]


def test_derive_takes_several_quantities(fit):
    table = fit.derive(
        lambda d: {"variance": d["sigma"] ** 2, "both": np.stack([d["N"], -d["N"]], -1)}
    )
    assert list(table.index) == ["variance", "both[0]", "both[1]"]
    assert table.loc["both[1]", "mean"] == pytest.approx(-fit.draws["N"].mean())


@pytest.mark.parametrize(
    ("side", "inverse"),
    [
        ("log(yield)", np.exp),
        ("sqrt(yield)", np.square),
        ("log(yield + 3)", lambda z: np.exp(z) - 3),
    ],
)
def test_a_transformed_response_is_predicted_in_its_own_units(trial, side, inverse):
    fit, new = quick(f"{side} ~ ph", trial, 2000), trial[:1]
    link, sigma = fit.predict_draws(new, "link")[..., 0], fit.draws["sigma"]
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    mean = inverse(link[..., None] + sigma[..., None] * nodes) @ weights / weights.sum()
    assert_allclose(fit.predict_draws(new)[..., 0], mean)
    assert_allclose(fit.predict_draws(new, "median")[..., 0], inverse(link))
    assert fit.predict(new, "response")["mean"][0] == pytest.approx(mean.mean(), rel=0.02)


@pytest.mark.parametrize("family", ["gaussian", "beta", "poisson", "binomial"])
def test_residuals_are_standard_normal_under_the_true_model(family):
    rng = np.random.default_rng(8)
    x = rng.normal(size=1500)
    mu = 1 / (1 + np.exp(-x))
    y = {
        "gaussian": rng.normal(x),
        "beta": rng.beta(9 * mu, 9 - 9 * mu),
        "poisson": rng.poisson(np.exp(x)),
        "binomial": rng.binomial(1, mu),
    }[family]
    fit = quick("y ~ x", {"x": x, "y": y}, family=family)
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(fit.residuals(), x)[0, 1]) < 0.06


def test_every_kind_of_table_gives_the_same_fit(trial, tmp_path):
    trial.to_csv(tmp_path / "trial.csv", index=False, sep=";", decimal=",")
    columns = trial.to_dict("list")
    fits = [
        quick("yield ~ variety + s(N)", data)
        for data in (trial, columns, pl.DataFrame(columns), tmp_path / "trial.csv")
    ]
    for other in fits[1:]:
        assert_array_equal(other.draws["sigma"], fits[0].draws["sigma"])


def test_neither_the_data_nor_the_fit_can_change_the_other(trial):
    before = trial.copy()
    fit = quick("yield ~ N", trial)
    pd.testing.assert_frame_equal(trial, before)
    predicted, mean = fit.predict(), fit.draws["N"].mean()
    trial.loc[:, "N"] = 0.0
    fit.draws["N"][:] = 0
    pd.testing.assert_frame_equal(fit.predict(), predicted)
    assert fit.draws["N"].mean() == mean


def test_printing_shows_the_model_and_keeps_users_text_as_text(trial):
    fit = quick("yield ~ `<b>` + s(N)", trial.assign(**{"<b>": trial.variety + "<script>"}))
    for part in ("yield ~", "gaussian", "252 rows", "MCMC", "half-student_t(3, 0, ", "Problem: "):
        assert part in repr(fit)
    assert "<script>" not in fit._repr_html_()
    assert "<b>" not in fit._repr_html_()


def test_the_plot_has_a_labelled_panel_for_each_part(sensed):
    data = sensed.rename(columns={"clay": r"$\clay$"}).assign(depth=np.arange(300) % 17)
    lines = [
        r"y ~ s(x, by=date) + te(`$\clay$`, depth, k=4) + (1 | cell)",
        "sigma ~ depth",
        "x ~ measured(w1, w2, unit=cell)",
    ]
    figure = quick(lines, data).plot()
    figure.canvas.draw()
    panels = [ax for ax in figure.axes if ax.get_title()]
    assert {ax.get_title() for ax in panels} == {
        "Coefficients",
        "s(x, by=date), each level centred",
        r"te(`$\clay$`, depth)",
        "(1 | cell)",
        "y",
    }
    assert all(ax.get_xlabel() for ax in panels)
    plt.close(figure)


def test_a_contrast_holds_the_true_values_fixed(sensed):
    data = sensed.assign(heavy=sensed.clay > 10)
    fit = quick(["y ~ x + heavy", "x ~ measured(w1, var=0.5, unit=cell) + heavy"], data)
    assert fit.contrast("heavy")["mean"].item() == pytest.approx(fit.draws["heavy"].mean())


def test_a_covariates_name_gives_all_its_terms(fit):
    effect, draws = fit.effect("N", points=3), fit.draws
    assert_allclose(
        effect["mean"], effect.N * draws["N"].mean() + effect.N**2 * draws["I(N^2)"].mean()
    )


def test_the_optimum_at_a_kink_on_a_circle_and_in_each_levels_own_range(trial):
    rng = np.random.default_rng(1)
    x = rng.uniform(0, 360, len(trial))
    rows = trial.assign(
        x=x,
        kinked=rng.normal(0.05 * np.minimum(x, 121)),
        round=rng.normal(np.cos(np.radians(x)), 0.2),
    )
    kink = quick("kinked ~ minimum(x, 121)", rows).optimum("x", price_ratio=0.01).iloc[0]
    assert_allclose([kink.lower, kink.upper], 121, atol=0.01)
    circle = quick("round ~ s(x, cyclic=360, k=6)", rows).optimum("x").iloc[0]
    assert circle.upper - circle.lower < 30
    assert np.cos(np.radians(circle["mean"])) > 0.98
    fit = quick("yield ~ s(N, by=variety, k=6)", trial[(trial.variety != "ash") | (trial.N < 110)])
    with pytest.warns(ff.FitWarning, match="at an end of the values"):
        assert fit.optimum("N", by="variety").upper["ash"] == pytest.approx(105)
    with pytest.warns(ff.FitWarning, match="Extrapolating"):
        flags = fit.predict({"N": 200, "variety": ["ash", "birch"]}).extrapolated
    assert flags.tolist() == [True, False]


def test_dates_go_in_as_text_and_come_back_as_dates(trial):
    days = pd.Timestamp("2026-04-01") + pd.to_timedelta(trial.N, "D")
    fit = quick("yield ~ s(day, k=6)", trial.assign(day=days.dt.strftime("%Y-%m-%d")))
    assert fit.effect("s(day)").day.iloc[[0, -1]].tolist() == [days.min(), days.max()]
    assert abs(fit.optimum("day")["mean"].item() - (days.min() + pd.Timedelta(days=150))).days < 10
    assert fit.predict({"day": ["2026-05-01"]}).equals(
        fit.predict({"day": [pd.Timestamp("2026-05-01")]})
    )
    late = quick("yield ~ I(day > '2026-06-01')", trial.assign(day=days)).predict()["mean"]
    assert late.groupby(days > "2026-06-01").nunique().tolist() == [1, 1]
    plt.close(fit.plot())


def test_doubtful_counts_and_predictions_warn():
    rng = np.random.default_rng(2)
    rows = pd.DataFrame({"site": np.repeat(["A", "B", "C"], 30), "row": range(90)})
    rows["clumped"] = rng.negative_binomial(1, 0.02, 90)
    with pytest.warns(ff.FitWarning, match=r"Overdispersion.*\(1 \| row\)"):
        ff.fit("clumped ~ site", rows, family="poisson", seed=1)
    assert ff.fit("clumped ~ site + (1 | row)", rows, family="poisson", seed=1).check().ok
    fit = ff.fit(
        "n ~ (1 | site)",
        rows.assign(n=rng.poisson(np.repeat([1, 8, 60], 30))),
        family="poisson",
        seed=1,
    )
    with pytest.warns(ff.FitWarning, match="extreme draws decide the mean"):
        fit.predict({"site": ["new"]})
    with pytest.warns(ff.FitWarning, match="Did you mean 'A'"):
        fit.predict({"site": ["a "]}, "link")


def test_letter_case_in_a_files_header_and_in_levels(trial, tmp_path):
    trial.rename(columns=str.upper).to_csv(path := tmp_path / "trial.csv", index=False)
    expected, found = (quick("yield ~ variety + ph", data) for data in (trial, path))
    pd.testing.assert_frame_equal(found.predict(path), expected.predict())
    trial.loc[:3, "variety"] = "Ash"
    with pytest.warns(ff.FitWarning, match=r"letter case.*'Ash', 'ash'.*C\(variety\)"):
        ff.fit("yield ~ variety", trial, seed=1)
    assert ff.fit("yield ~ C(variety)", trial, seed=1).check().ok
