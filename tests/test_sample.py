"""Balanced samples and partitions: their probabilities, sizes, evenness, maps and command."""

import collections
import io
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import fieldfit as ff
from fieldfit.cli import run
from fieldfit.sample import tree as trees

METHODS = ["nearest", "mutual"]
ALARM = 1e-4  # the chance that a statistical test fails a correct sampler
UNIFORM = np.random.default_rng(0).random((2500, 2))


def grid(side):
    """A survey's grid, whose equal distances are not equal in floating point."""
    return 0.1 * np.indices((side, side)).reshape(2, -1).T + [500_000.3, 5_000_000.7]


def layout(name, side):
    rng, steps = np.random.default_rng(side), np.arange(side**2, dtype=float)
    even = rng.random((side**2, 2))
    return {
        "uniform": even,
        "grid": grid(side),
        "clusters": even[rng.integers(5, size=side**2)] + 1e-7 * even,
        "line": np.column_stack([steps**2, steps**2]),
        "repeats": even[rng.integers(5, size=side**2)],
        "outliers": np.r_[1e-8 * even[4:], [[1, 0], [-1, 0], [0, 1], [0, -1]]],
        "one place": np.ones_like(even),
    }[name]


LAYOUTS = ["uniform", "grid", "clusters", "line", "repeats", "outliers", "one place"]


def assert_binomial(counts, trials, chances):
    """Exact tails, with Bonferroni's correction."""
    below, above = (
        stats.binom.cdf(counts, trials, chances),
        stats.binom.sf(counts - 1, trials, chances),
    )
    assert np.minimum(below, above).min() > ALARM / (2 * counts.size)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["uniform", "grid", "repeats"])
@pytest.mark.parametrize("equal", [True, False])
def test_inclusion_frequencies_match_the_probabilities(method, name, equal):
    points, rng, trials = layout(name, 6), np.random.default_rng(1), 2000
    weights = np.ones(36) if equal else np.r_[0, 1e4, np.arange(1.0, 35) ** 1.5]
    chances = ff.sample.inclusion_probabilities(weights, 11)
    rows = np.array(
        [ff.sample.balanced(points, 11, chances, rng, method=method) for _ in range(trials)]
    )
    assert_binomial(np.bincount(rows.ravel(), minlength=36), trials, chances)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", LAYOUTS)
def test_the_size_is_exact_and_the_rows_are_sorted(method, name):
    points, rng = layout(name, 31), np.random.default_rng(2)
    for size in (1, 2, 7, 320, 960, 961):
        for weights in (None, rng.lognormal(0, 3, 961)):
            rows = ff.sample.balanced(points, size, seed=rng, method=method, weights=weights)
            assert len(rows) == size
            assert (np.diff(rows) > 0).all()


def test_single_precision_probabilities_imply_the_size():
    chances = ff.sample.inclusion_probabilities(UNIFORM[:, 0], 77).astype(np.float32)
    assert len(ff.sample.balanced(UNIFORM, probabilities=chances, seed=1)) == 77


def nearest_by_force(points, place, allowed):
    squares = np.where(allowed, ((points - place) ** 2).sum(axis=1), np.inf)
    return np.flatnonzero(squares <= squares.min() * (1 + 1e-7))


@pytest.mark.parametrize("name", ["uniform", "grid", "line", "repeats", "one place"])
def test_the_tree_finds_every_nearest_neighbour_as_points_leave(name):
    points, rng = layout(name, 23), np.random.default_rng(3)
    tree = trees.new_tree(points, rng)
    points, present = points[tree.rows], np.ones(len(points), bool)
    assert sorted(tree.rows) == list(range(len(points)))
    for slot in rng.permutation(len(points))[:-1]:
        present[slot] = False
        expected = nearest_by_force(points, points[slot], present).tolist()
        trees.find_neighbours(tree, slot)
        assert sorted(tree.found[: tree.ties]) == expected
        trees.remove(tree, slot)
        trees.find_near(tree, *points[slot])
        assert sorted(tree.found[: tree.ties]) == expected


def poster_sample(squares, chances, mutual, rng):
    """The published steps, word for word. Without `mutual`, step 3 has no condition."""
    p = list(chances)
    while len(left := [k for k in range(len(p)) if 1e-9 < p[k] < 1 - 1e-9]) > 1:

        def nearest(k, left=left):
            least = min(squares[k][m] for m in left if m != k)
            return [m for m in left if m != k and squares[k][m] == least]

        i = left[rng.integers(len(left))]
        j = nearest(i)[rng.integers(len(nearest(i)))]
        if mutual and i not in nearest(j):
            continue
        total = p[i] + p[j]
        if total < 1:
            p[i], p[j] = (0, total) if rng.random() < p[j] / total else (total, 0)
        else:
            p[i], p[j] = (
                (1, total - 1) if rng.random() < (1 - p[j]) / (2 - total) else (total - 1, 1)
            )
    return tuple(k for k in range(len(p)) if p[k] > 0.5)


def agreement_with_the_poster(points, chances, method, mutual, trials=3000):
    """The p-value that whole samples, and so all joint inclusions, have one distribution."""
    rng, squares = np.random.default_rng(4), cdist(points, points, "sqeuclidean").tolist()
    ours = collections.Counter(
        tuple(ff.sample.balanced(points, None, chances, rng, method=method)) for _ in range(trials)
    )
    twin = collections.Counter(poster_sample(squares, chances, mutual, rng) for _ in range(trials))
    common = [key for key, count in (ours + twin).items() if count >= 10]
    table = np.array([[each[key] for key in common] for each in (ours, twin)])
    rare = trials - table.sum(axis=1)
    return stats.chi2_contingency(np.column_stack([table, rare]) if rare.any() else table).pvalue


SCATTER = [[0, 0], [1, 0.2], [2.4, 0], [2.9, 1.9], [0.3, 2.5], [5, 4]]
CHANCES = [0.2, 0.7, 0.4, 0.55, 0.8, 0.35]


@pytest.mark.parametrize(
    ("points", "method"),
    [
        (SCATTER, "nearest"),
        (SCATTER, "mutual"),
        ([[0, 0], [0, 1], [1, 0], [1, 1], [2, 0], [2, 1]], "nearest"),
        ([[0, 0], [0, 0], [0, 0], [0, 0], [1, 0], [3, 0]], "mutual"),
    ],
)
def test_joint_inclusions_match_the_published_algorithm(points, method):
    assert agreement_with_the_poster(points, CHANCES, method, method == "mutual") > ALARM


def test_that_comparison_tells_the_rules_apart():
    assert agreement_with_the_poster(SCATTER, CHANCES, "nearest", mutual=True) < ALARM


@pytest.mark.parametrize("method", METHODS)
def test_ties_on_a_grid_fall_at_random(method):
    """Each side of a square is as likely as any other to be its sample of two."""
    rng, trials = np.random.default_rng(5), 1600
    square = grid(4)[[10, 11, 14, 15]]
    counts = collections.Counter(
        tuple(ff.sample.balanced(square, 2, seed=rng, method=method)) for _ in range(trials)
    )
    pairs = [(0, 1), (0, 2), (1, 3), (2, 3), (0, 3), (1, 2)]
    assert_binomial(np.array([counts[p] for p in pairs]), trials, [1 / 8] * 4 + [1 / 4] * 2)


def test_size_weights_are_capped_and_redistributed():
    """Scaled alone, these pass 1, where BalancedSampling returns too few points."""
    weights = np.r_[np.full(5, 1000.0), 30, np.ones(56)]
    chances = ff.sample.inclusion_probabilities(weights, 20)
    np.testing.assert_allclose(chances, np.r_[np.ones(6), np.full(56, 14 / 56)])
    rows = ff.sample.balanced(UNIFORM[:62], 20, weights=weights, seed=1)
    assert len(rows) == 20
    assert rows[:6].tolist() == list(range(6))
    with pytest.raises(ff.InputError, match=r"5 values outside \[0, 1\].*weights="):
        ff.sample.balanced(UNIFORM[:62], 20, 20 * weights / weights.sum())


@pytest.mark.parametrize(
    ("weights", "size", "expected"),
    [
        ([1, 2, 3, 4], 2, [0.2, 0.4, 0.6, 0.8]),
        ([0, 5, 1, 0], 2, [0, 1, 1, 0]),
        ([1e308, 1e308, 1e308, 1e308], 2, [0.5] * 4),
        ([1e300, 1e-300, 3e-300], 2, [1, 0.25, 0.75]),
    ],
)
def test_inclusion_probabilities(weights, size, expected):
    np.testing.assert_allclose(ff.sample.inclusion_probabilities(weights, size), expected)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("parts", [1, 2, 7, 100, 600, 961])
def test_parts_are_equal_to_within_a_row(name, parts):
    sizes = np.bincount(ff.sample.partition(layout(name, 31), parts, seed=1))
    assert (len(sizes), sizes.sum()) == (parts, 961)
    assert np.ptp(sizes) <= 1


@pytest.mark.parametrize("name", ["uniform", "grid"])
def test_each_row_is_equally_likely_in_each_part(name):
    points, rng, trials = layout(name, 5), np.random.default_rng(6), 3000
    labels = np.array([ff.sample.partition(points, 4, rng) for _ in range(trials)])
    assert_binomial((labels[..., None] == np.arange(4)).sum(axis=0), trials, 1 / 4)


@pytest.mark.parametrize(
    ("draw", "low", "high"),
    [
        (lambda points, rng: ff.sample.balanced(points, 100, seed=rng), 0.075, 0.087),
        (
            lambda points, rng: ff.sample.balanced(points, 100, None, rng, method="mutual"),
            0.07,
            0.082,
        ),
        (lambda points, rng: np.flatnonzero(ff.sample.partition(points, 25, rng) == 0), 0, 0.1),
        (lambda points, rng: np.flatnonzero(ff.sample.partition(points, 25, rng) == 24), 0, 0.1),
        (lambda points, rng: ff.sample.random(points, 100, rng), 0.28, 0.36),
    ],
    ids=["nearest", "mutual", "first part", "last part", "random"],
)
def test_evenness(draw, low, high):
    """BalancedSampling gives 0.081, 0.078 and, at random, 0.317. Limits are 4 standard errors."""
    rng = np.random.default_rng(7)
    populations = rng.random((60, 2500, 2))
    assert low < np.mean([ff.sample.balance(each, draw(each, rng)) for each in populations]) < high


@pytest.mark.parametrize("name", ["uniform", "grid", "repeats"])
def test_balance_shares_ties(name):
    points = layout(name, 20)
    chances = ff.sample.inclusion_probabilities(np.arange(1, 401), 50)
    rows, totals = ff.sample.random(400, 50, seed=1), np.zeros(50)
    for place, chance in zip(points, chances, strict=True):
        nearest = nearest_by_force(points[rows], place, True)
        totals[nearest] += chance / len(nearest)
    assert ff.sample.balance(points, rows, chances) == pytest.approx(np.mean((totals - 1) ** 2))


def test_balance_by_hand():
    """Rows 0 and 2 receive 1.5 and 3.5 rows, of probability 0.4 each."""
    assert ff.sample.balance([0, 1, 2, 3, 4], [0, 2]) == pytest.approx(0.16)


def test_random_samples_are_uniform():
    rng = np.random.default_rng(8)
    rows = np.array([ff.sample.random(12, 5, rng) for _ in range(2000)])
    assert (np.diff(rows) > 0).all()
    assert_binomial(np.bincount(rows.ravel()), 2000, 5 / 12)


@pytest.mark.parametrize("name", LAYOUTS[1:])
def test_no_layout_takes_quadratic_time(name):
    def seconds(points):
        start = time.process_time()
        for seed, method in enumerate(3 * METHODS):
            rows = ff.sample.balanced(points, 5000, seed=seed, method=method)
        ff.sample.balance(points, rows)
        ff.sample.partition(points, 3, seed=1)
        return time.process_time() - start

    seconds(layout("uniform", 80))  # compiles
    assert seconds(layout(name, 224)) < 10 * seconds(layout("uniform", 224))


@pytest.mark.parametrize("draw", [ff.sample.balanced, ff.sample.partition, ff.sample.random])
def test_a_seed_fixes_the_result_in_any_unit_and_leaves_the_input(draw):
    points = UNIFORM.copy()
    first = draw(points, 40, seed=3)
    np.testing.assert_array_equal(points, UNIFORM)
    for unit in (1, 1e-200, 1e200):
        np.testing.assert_array_equal(draw(unit * points, 40, seed=np.random.default_rng(3)), first)
    assert not np.array_equal(draw(points, 40, seed=4), first)


def test_degrees_are_projected():
    """At 80° north, a degree east is far shorter than half a degree north."""
    frame = pd.DataFrame({"lat": [80, 80, 80.5, 80.5], "lon": [10, 11, 10, 11]})
    samples = np.array([ff.sample.balanced(frame, 2, seed=seed) for seed in range(30)])
    assert (samples // 2 == [0, 1]).all()


FOUR = UNIFORM[:4]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.sample.balanced(FOUR), "Give the sample's size"),
        (lambda: ff.sample.balanced(FOUR, 5), "from 1 to the number of rows, 4"),
        (lambda: ff.sample.balanced(FOUR, 1.5), "whole number"),
        (lambda: ff.sample.balanced(FOUR, 2, [0.25] * 4), "size, 2, but sum to 1"),
        (lambda: ff.sample.balanced(FOUR, None, [0.4] * 4), "whole number.*1.6"),
        (lambda: ff.sample.balanced(FOUR, None, [0] * 4), "at least 1"),
        (lambda: ff.sample.balanced(FOUR, 1, [1, -0.5, 0.5, 0]), "position 1"),
        (lambda: ff.sample.balanced(FOUR, 1, [1, 0, np.nan, 0]), "blank.*position 2"),
        (lambda: ff.sample.balanced(FOUR, 1, [0.5, 0.5]), "2 for 4 rows"),
        (lambda: ff.sample.balanced(FOUR, 1, "chance"), "not text"),
        (lambda: ff.sample.balanced(FOUR, 1, [0.25] * 4, weights=[1] * 4), "not both"),
        (lambda: ff.sample.balanced(FOUR, 2, weights=[1, 0, 0, 0]), "only 1"),
        (lambda: ff.sample.balanced(FOUR, 2, weights=[1, 1, 1, -1]), "below 0"),
        (lambda: ff.sample.balanced(FOUR, 2, method="mutal"), "Did you mean 'mutual'"),
        (lambda: ff.sample.balanced(FOUR, 2, seed=-1), "seed="),
        (lambda: ff.sample.balanced([[0, 0], [1, np.nan]], 1), "blank"),
        (lambda: ff.sample.partition(FOUR, 0), "parts must"),
        (lambda: ff.sample.random(4, 5), "size must"),
        (lambda: ff.sample.balance(FOUR, [0, 4]), "outside 0 to 3"),
        (lambda: ff.sample.balance(FOUR, [0, 1, 0, 1]), "twice"),
        (lambda: ff.sample.balance(FOUR, [True, False, True, False]), "flatnonzero"),
        (lambda: ff.sample.plot(FOUR, [0], ax="left"), "Axes"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ff.InputError, match=message):
        call()


def drawn(figure):
    ax = figure.axes[0]
    plt.close(figure)
    return ax, {line.get_label(): line.get_xydata() for line in ax.lines}


def test_the_map_of_a_sample_is_in_degrees_with_east_first():
    frame = pd.DataFrame({"lat": 60 + UNIFORM[:, 0], "lon": 5 + UNIFORM[:, 1]})
    ax, layers = drawn(ff.sample.plot(frame, [3, 8]))
    np.testing.assert_array_equal(layers["Sample"], frame[["lon", "lat"]].iloc[[3, 8]])
    assert (ax.get_xlabel(), len(layers["Other rows"])) == ("lon", 2498)
    assert ax.get_aspect() == pytest.approx(2.03, abs=0.01)


@pytest.mark.parametrize(
    ("parts", "labels"),
    [(3, ["Part 0", "Part 1", "Part 2"]), (25, ["Other parts", "Part 0", "Part 24"])],
)
def test_the_map_of_a_partition(parts, labels):
    found = ff.sample.partition(UNIFORM, parts, seed=1)
    _, layers = drawn(ff.sample.plot(UNIFORM, found))
    assert list(layers) == labels
    np.testing.assert_array_equal(layers["Part 0"], UNIFORM[found == 0])


@pytest.fixture
def survey(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = (155_000 + 500 * UNIFORM[:200]).round(2).T
    frame = pd.DataFrame({"id": range(200), "x": x, "y": y, "area": np.arange(200) % 7, "p": 0.05})
    frame.to_csv("survey.csv", index=False)
    return frame


def test_the_command_prints_rows_and_a_seed_that_repeats_them(survey, capsys):
    assert run(["sample", "survey.csv", "--size", "20", "--weights", "area"]) == 0
    out, err = capsys.readouterr()
    seed = int(err.split("seed ")[1].split(".")[0])
    rows = ff.sample.balanced(survey, 20, seed=seed, weights=survey.area)
    assert pd.read_csv(io.StringIO(out))["id"].tolist() == rows.tolist()
    chances = ff.sample.inclusion_probabilities(survey.area, 20)
    assert f"{ff.sample.balance(survey, rows, chances):.3f}, against" in err


def test_the_command_takes_probabilities_and_writes_a_map(survey):
    pytest.importorskip("pyogrio")
    line = "sample survey.csv --probabilities p --method mutual --crs 28992 --seed 2 -o s.gpkg"
    assert run(line.split()) == 0
    rows = ff.sample.balanced(survey, 10, seed=2, method="mutual")
    assert ff.read("s.gpkg")["id"].tolist() == rows.tolist()


def test_the_command_labels_parts(survey, tmp_path, capsys):
    line = "sample survey.csv --parts 4 --coords x y --seed 2 -o parts.csv --plot parts.png"
    assert run(line.split()) == 0
    plt.close("all")
    assert ff.read("parts.csv")["part"].tolist() == ff.sample.partition(survey, 4, 2).tolist()
    assert "for the last" in capsys.readouterr().out
    assert (tmp_path / "parts.png").stat().st_size
    assert run(["sample", "parts.csv", "--parts", "2"]) == 2
    assert "already have a column 'part'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("", "Give --size"),
        ("--size 5 --parts 2", "Leave out --size"),
        ("--size 5 --weights aera", "Did you mean 'area'"),
        ("--size 5 --weights area --probabilities p", "not both"),
        ("--size 5 --probabilities p", "sum to 10"),
        ("--size 5 -o survey.csv", "already an input"),
    ],
)
def test_the_command_refuses(survey, capsys, flags, message):
    assert run(["sample", "survey.csv", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_weights_that_were_sorted_apart_from_their_rows_are_refused():
    plots = pd.DataFrame(UNIFORM[:100], columns=["x", "y"]).assign(area=np.arange(100.0, 0, -1))
    ordered, chances = plots.sort_values("area"), plots["area"] / plots["area"].sum() * 5
    for call in (
        lambda: ff.sample.balanced(ordered, 5, weights=plots["area"]),
        lambda: ff.sample.balanced(ordered, probabilities=chances),
        lambda: ff.sample.balance(ordered, [0, 1, 2, 3, 4], chances),
    ):
        with pytest.raises(ff.InputError, match="row labels in another order"):
            call()
    own, plain = ordered["area"], ordered["area"].to_numpy()
    assert np.array_equal(
        *(ff.sample.balanced(ordered, 5, seed=1, weights=w) for w in (own, plain))
    )
