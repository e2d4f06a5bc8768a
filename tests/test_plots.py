import itertools
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shapely
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial, stats

import fieldfit as ff
from fieldfit.geo.polylines import polylines
from fieldfit.plots.catalogue import PLOTS
from fieldfit.posterior import subsample
from fieldfit.posterior.density import marginal_density
from fieldfit.posterior.variogram import variogram
from tests.support import quick, square_mesh, surveyed

SPATIAL = ["field", "mesh", "variogram"]
GROWTH = ["curves", "autocorrelation"]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def mixed(_trial):
    formula = "yield ~ variety + s(N, k=6) + te(ph, depth, k=4) + (1 | block)"
    return quick(formula, _trial.assign(depth=np.arange(len(_trial)) % 17 * 10.0))


@pytest.fixture(scope="module")
def mapped():
    context = {"mesh": square_mesh(0.08)}
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        return ff.fit("z ~ w + matern(x, y, mesh=mesh)", surveyed(), context=context, seed=1)


@pytest.fixture(scope="module")
def grown():
    lines = ["height ~ logistic(day) + ar(day, group=tree)", "asymptote ~ water"]
    return quick(lines, ff.datasets.simulate_growth(2))


@pytest.fixture(scope="module")
def exact():
    """A mean with the prior N(0, 2²), and 40 rows of sd 1."""
    y = np.random.default_rng(0).normal(3, 1, 40)
    priors = {"Intercept": "normal(0, 2)", "sigma": "fixed(1)"}
    return y, ff.fit("y ~ 1", {"y": y}, priors=priors, seed=1)


def every(ax, gid):
    return [artist for artist in ax.get_children() if artist.get_gid() == gid]


def drawn(ax, gid):
    (artist,) = every(ax, gid)
    return artist


def panel(fit, which, **options):
    return fit.plot(which, **options).axes[0]


def limits_at(band, x):
    """The lower and upper edge of a filled band."""
    corners = band.get_paths()[0].vertices
    heights = [corners[np.isclose(corners[:, 0], each), 1] for each in x]
    return np.array([(each.min(), each.max()) for each in heights])


@pytest.mark.parametrize("which", PLOTS)
def test_panels_are_labelled_apart_and_inside_the_figure(which, mixed, mapped, grown):
    figure = (mapped if which in SPATIAL else grown if which in GROWTH else mixed).plot(which)
    figure.canvas.draw()
    panels = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    assert all(ax.get_title() and ax.get_xlabel() and ax.get_ylabel() for ax in panels)
    boxes = [ax.get_tightbbox() for ax in figure.axes]
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert all(figure.bbox.padded(1).contains(*at) for box in boxes for at in box.corners())


def test_a_marginal_and_its_prior_match_the_conjugate_answer(exact):
    y, fit = exact
    ax, precision = panel(fit, "coefficients", priors=True, level=0.8), len(y) + 1 / 4
    posterior = stats.norm(y.sum() / precision, precision**-0.5)
    x, density = drawn(ax, "posterior").get_data()
    assert_allclose(density, posterior.pdf(x), atol=0.01 * density.max())
    assert_allclose(drawn(ax, "prior").get_ydata(), stats.norm(0, 2).pdf(x))
    ends = [segment[0, 0] for segment in drawn(ax, "interval").get_segments()]
    assert_allclose(ends, posterior.interval(0.8), atol=0.01 * posterior.std())
    plain = panel(fit, "coefficients", intervals=False)
    assert not every(plain, "interval") + every(plain, "prior")


@pytest.mark.parametrize("truth", [stats.halfnorm(), stats.lognorm(0.8), stats.uniform()])
def test_densities_keep_their_mass_within_the_limits(truth):
    x, density = marginal_density(truth.ppf((np.arange(4000) + 0.5) / 4000), *truth.support())
    assert truth.support()[0] <= x[0] < x[-1] <= truth.support()[1]
    assert_allclose(density, truth.pdf(x), atol=0.05 * density.max())


def test_a_prior_stays_up_at_its_limit(trial):
    priors = {"(1 | lot).sd": "normal(0, 0.5)"}
    fit = quick("ph ~ (1 | lot)", trial.assign(lot=trial.index % 5), 400, priors=priors)
    ax = panel(fit, "hyperparameters", term="(1 | lot)", priors=True)
    x, prior = drawn(ax, "prior").get_data()
    assert x[0] == 0
    assert_allclose(prior, stats.halfnorm(0, 0.5).pdf(x))


def test_the_overview_shows_the_summarys_intervals(mixed):
    ax = mixed.plot(level=0.9).axes[0]
    names = [label.get_text() for label in ax.get_yticklabels()]
    assert names == ["variety[T.birch]", "variety[T.cedar]"]
    summary = mixed.summary(0.9).loc[names]
    assert_allclose(drawn(ax, "mean").get_xdata(), summary["mean"])
    ends = np.array(drawn(ax, "interval").get_segments())[..., 0]
    assert_allclose(ends, summary[["lower", "upper"]])


def test_a_smooth_has_its_effect_and_a_rug(mixed):
    ax, effect = panel(mixed, "smooths", level=0.8), mixed.effect("s(N)", 0.8)
    assert_allclose(drawn(ax, "mean").get_xydata(), effect[["N", "mean"]])
    assert_allclose(limits_at(drawn(ax, "interval"), effect.N), effect[["lower", "upper"]])
    assert_array_equal(drawn(ax, "rug").get_xdata(), 35.0 * np.arange(7))


def test_random_effects_keep_their_names(mixed):
    ax, effect = panel(mixed, "random"), mixed.effect("(1 | block)")
    names = [label.get_text() for label in ax.get_yticklabels()]
    means = effect.set_index(effect.block.astype(str))["mean"]
    assert_allclose(drawn(ax, "mean").get_xdata(), means[names])
    assert means[names].is_monotonic_decreasing


def test_rows_show_their_predictions():
    rng = np.random.default_rng(0)
    x = rng.random(60)
    fit = ff.fit("n ~ x", {"x": x, "n": rng.poisson(np.exp(2 + x))}, family="poisson", seed=1)
    link, mean, observed = fit.plot(["predictor", "fitted", "observed"]).axes
    assert_allclose(drawn(link, "mean").get_ydata(), fit.predict(what="link")["mean"])
    assert_allclose(drawn(mean, "mean").get_ydata(), fit.predict()["mean"])
    expected = np.column_stack([fit.predict()["mean"], fit.data.n])
    assert_allclose(drawn(observed, "points").get_xydata(), expected)


def test_traces_are_the_chains_with_the_worst_first(mixed):
    ax = panel(mixed, "traces")
    assert ax.get_title() == mixed.summary().ess.idxmin()
    assert_array_equal([c.get_ydata() for c in every(ax, "chain")], mixed.draws[ax.get_title()])


def test_residual_plots_match_the_closed_form(exact):
    y, fit = exact
    precision = len(y) - 1 + 1 / 4
    z = (y - (y.sum() - y) / precision) / np.sqrt(1 + 1 / precision)
    qq, pit = fit.plot(["qq", "pit"]).axes
    x, ordered = drawn(qq, "points").get_data()
    assert_allclose(ordered, np.sort(z), atol=1e-6)
    ranks = np.arange(1, 41)
    band = stats.norm.ppf(stats.beta(ranks, 41 - ranks).interval(0.95)).T
    assert_allclose(limits_at(drawn(qq, "reference"), x), band)
    heights = [bar.get_height() for bar in every(pit, "pit")]
    bins = len(heights)
    assert_allclose(heights, np.histogram(stats.norm.cdf(z), bins, (0, 1), density=True)[0])
    chance = np.array(stats.binom(40, 1 / bins).interval(0.95)) * bins / 40
    assert_allclose(limits_at(drawn(pit, "reference"), [0])[0], chance)


@pytest.mark.parametrize("by", [None, "block"])
def test_boxplots_have_each_groups_median(mixed, by):
    ax = panel(mixed, "boxplots", by=by)
    medians = mixed.residuals(leave_out=True).groupby(mixed.data[by or "variety"]).median()
    assert [label.get_text() for label in ax.get_yticklabels()] == list(map(str, medians.index))
    assert_allclose([line.get_xdata()[0] for line in every(ax, "median")], medians)


def test_the_variogram_and_its_band_match_brute_force():
    rng = np.random.default_rng(0)
    points, values = rng.random((120, 2)), rng.standard_t(6, 120)
    points[1] = points[0]
    table, distance = variogram(points, values, 0.9), spatial.distance.pdist(points)
    edges = np.linspace(0, np.hypot(*np.ptp(points, axis=0)) / 3, 16)
    members = np.array([(a < distance) & (distance <= b) for a, b in itertools.pairwise(edges)])
    members = members[members.sum(axis=1) >= 10]
    weights = members / members.sum(axis=1, keepdims=True)

    def semivariances(values):
        return weights @ spatial.distance.pdist(values[:, None], "sqeuclidean") / 2

    assert_allclose(table.distance, weights @ distance)
    assert_allclose(table.semivariance, semivariances(values))
    shuffled = np.array([semivariances(rng.permutation(values)) for _ in range(2000)])
    inside = (table.lower.to_numpy() < shuffled) & (shuffled < table.upper.to_numpy())
    assert_allclose(inside.mean(axis=0), 0.9, atol=0.035)  # five standard errors


def test_the_variogram_tells_a_missing_field_from_a_fitted_one(mapped):
    def shortfall(fit):
        """Of the nearest pairs, in half-widths of the band."""
        ax = panel(fit, "variogram")
        x, y = drawn(ax, "semivariance").get_xydata()[0]
        lower, upper = limits_at(drawn(ax, "reference"), [x])[0]
        return (upper + lower - 2 * y) / (upper - lower)

    assert shortfall(ff.fit("z ~ w", surveyed(), seed=1)) > 2 > abs(shortfall(mapped))


@pytest.mark.parametrize("which", ["variogram", "pit"])
def test_shared_axes_clip_no_panel(mapped, which):
    fits = [ff.fit("z ~ w", surveyed(), seed=1), mapped]
    alone = np.array([panel(fit, which).get_ylim() for fit in fits])
    for order in (fits, fits[::-1]):
        axes = plt.subplots(1, 2, sharey=True)[1]
        for fit, ax in zip(order, axes, strict=True):
            fit.plot(which, ax=ax)
        assert_allclose(axes[0].get_ylim(), [alone.min(), alone.max()])


def pixels_at(image, points):
    left, right, bottom, top = image.get_extent()
    values = image.get_array().filled(np.nan).T
    shares = (np.asarray(points) - [left, bottom]) / [right - left, top - bottom]
    return values[
        tuple(np.minimum(shares * values.shape, np.subtract(values.shape, 1)).astype(int).T)
    ]


def test_a_fields_maps_match_its_effect(mapped):
    figure, effect = mapped.plot("field"), mapped.effect("matern(x, y)", points=12)
    effect = effect[effect.x.between(0.1, 0.9) & effect.y.between(0.1, 0.9)]
    mean, sd = (pixels_at(ax.images[0], effect[["x", "y"]]) for ax in figure.axes[:2])
    assert_allclose(mean, effect["mean"], atol=0.1)  # of a field of sd 1, up to half a pixel away
    # Between nodes the map interpolates the sd, which is above the sd of the interpolation.
    assert 1 < np.median(sd / effect.sd) < 1.25
    assert [ax.get_aspect() for ax in figure.axes[:2]] == [1, 1]


def test_a_surface_is_not_transposed(mixed):
    ax, effect = panel(mixed, "surfaces"), mixed.effect("te(ph, depth)", points=9)
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == ("ph", "depth", "auto")
    found = pixels_at(ax.images[0], effect[["ph", "depth"]])
    shown = ~np.isnan(found)
    assert 0.5 < shown.mean() < 1
    assert_allclose(found[shown], effect["mean"][shown], atol=0.02 * np.ptp(effect["mean"]))


def test_a_map_in_degrees_is_true_to_scale():
    soil = ff.datasets.simulate_soil(60)
    ax = panel(quick("log(carbon) ~ gp(lat, lon)", soil, 30), "field")
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("lon", "lat")
    assert ax.get_aspect() == pytest.approx(111_267 / 68_678, rel=0.005)
    assert_allclose(drawn(ax, "points").get_xydata(), soil[["lon", "lat"]])


def test_an_outline_and_the_mesh_leave_the_limits_alone(mapped):
    river = pd.DataFrame({"y": [0.2, 0.4, 9], "depth": 1, "x": [-5, 0.5, 0.6]})
    plain, ax = panel(mapped, "field"), panel(mapped, "field", outline=river, mesh=True)
    assert_array_equal(drawn(ax, "outline").get_segments()[0], river[["x", "y"]])
    assert ax.axis() == plain.axis()
    assert every(ax, "mesh")
    assert not every(plain, "mesh")


def test_outlines_take_shapes_and_lists():
    ring = shapely.box(0, 0, 4, 4).difference(shapely.box(1, 1, 2, 2))
    lines = polylines([ring, [(0, 0), (1, 2)]], ["x", "y"], None)
    assert [shapely.LineString(line).length for line in lines] == [16, 4, 5**0.5]


def test_a_mesh_draws_its_edges_on_the_given_axes():
    mesh, (figure, ax) = square_mesh(0.2), plt.subplots()
    assert mesh.plot(pd.DataFrame({"east": [0.1], "north": [0.7]}), ax) is figure
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.get_aspect()) == ("east", "north", 1)
    edges = np.isnan(drawn(ax, "mesh").get_xdata()).sum()
    assert edges == len(mesh.vertices) + len(mesh.triangles) - 1  # Euler's formula


def test_growth_plots_match_the_tables(grown):
    curves, acf, _ = grown.plot(["curves", "autocorrelation"]).axes
    effect = grown.effect("logistic(day)")
    for line in every(curves, "mean"):
        assert_allclose(line.get_ydata(), effect["mean"][effect.water == line.get_label()])
    assert len(every(curves, "mean")) == 2
    for bars, whitened in zip(acf.containers, (False, True), strict=True):
        assert_allclose(bars.datavalues, grown.autocorrelation(whitened).acf)


def test_plots_go_on_the_users_axes(mapped):
    settings, (figure, axes) = dict(plt.rcParams), plt.subplots(2, 2)
    assert mapped.plot(["pit", "qq"], ax=axes[0]) is figure
    assert [ax.get_title() for ax in axes[0]] == ["PIT histogram", "Normal Q-Q plot"]
    space = axes[1, 0].get_position().padded(1e-9)
    mapped.plot("field", ax=axes[1, 0])
    maps = [ax for ax in figure.axes if ax.images]
    assert len(maps) == 2
    assert all(space.contains(*at) for ax in maps for at in ax.get_position().corners())
    assert plt.get_fignums() == [figure.number]
    assert dict(plt.rcParams) == settings


def test_names_with_dollars_stay_text(trial):
    data = trial.assign(variety=trial.variety.replace({"ash": r"$\frac{$", "birch": "_b"}))
    fit = quick(r"yield ~ s(`$\N$`, by=variety, k=5)", data.rename(columns={"N": r"$\N$"}), 30)
    figure = fit.plot(["smooths", "boxplots"])
    figure.canvas.draw()  # which fails on bad mathematics
    legend = [text.get_text().strip() for text in figure.axes[0].get_legend().get_texts()]
    assert legend == [r"$\frac{$", "_b", "cedar"]


def test_many_rows_are_sampled_whatever_their_order():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(2500), "y": rng.normal(size=2500)})
    first, second = (panel(ff.fit("y ~ x", d, seed=1), "observed") for d in (data, data[::-1]))
    assert first.get_title() == "y (2,000 of 2,500 rows)"
    assert_array_equal(*(np.sort(drawn(ax, "points").get_ydata()) for ax in (first, second)))


def test_rows_are_sampled_in_whole_units(sensed):
    fit = quick(["y ~ x", "x ~ measured(w1, w2, unit=cell)"], sensed, 30)
    rows, needed = subsample.some_linked_rows(fit._result, 100)
    assert needed == 100
    assert sensed.cell[rows].value_counts().tolist() == [2] * 50


def test_fewer_draws_give_the_same_correlogram(grown, monkeypatch):
    monkeypatch.setattr(subsample, "MOST_NUMBERS", 50 * len(grown.data))
    assert subsample.thinned(grown._result).draw_count == 50
    bars = panel(grown, "autocorrelation").containers[0]
    assert_allclose(bars.datavalues, grown.autocorrelation().acf, atol=0.05)


@pytest.mark.parametrize(
    ("which", "options", "message"),
    [
        ("feild", {}, "Did you mean 'field'"),
        ([], {}, "no plot"),
        ("traces", {}, "only engine='mcmc' has chains. This fit has: coefficients"),
        ("boxplots", {}, "name a column with by="),
        ("boxplots", {"by": "soil"}, "soil"),
        ("pit", {"by": "w"}, "Add which='boxplots'"),
        ("field", {"term": "w"}, "It is in: coefficients"),
        ("pit", {"level": 95}, "between 0 and 1"),
        ("pit", {"ax": "left"}, "must be a Matplotlib Axes"),
        ("field", {"outline": 3}, "outline cannot be of type int"),
        ("variogram", {"coords": ["x", "x"]}, "different columns"),
    ],
)
def test_a_bad_request_is_explained_and_leaves_no_figure(mapped, which, options, message):
    with pytest.raises(ff.InputError, match=message):
        mapped.plot(which, **options)
    assert not plt.get_fignums()


def test_too_few_axes_are_refused(mapped):
    with pytest.raises(ff.InputError, match="3 panels, but ax= holds 2"):
        mapped.plot("hyperparameters", ax=plt.subplots(2)[1])
