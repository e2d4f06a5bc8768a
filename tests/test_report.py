import base64
import re
import warnings
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fieldfit as ff
from fieldfit.plots import residuals
from fieldfit.plots.catalogue import PLOTS
from fieldfit.posterior import subsample
from fieldfit.report import tables, words
from fieldfit.report.captions import SECTIONS
from tests.support import quick, square_mesh, surveyed

RESPONSE, FACTOR = "产量 </title><b>$a$", "k'{% raw %}"
LEVELS = ["<script>f(1)</script>", 'a &amp; "b"', r"$\frac{$", "{{ 7 * 7 }}", "小麦 गेहूं"]


class Page(HTMLParser):
    """What a browser would find in a report."""

    def __init__(self, path):
        super().__init__()
        self.source, self.tags, self.text, self.rows = path.read_text("utf-8"), [], "", []
        self._in_cell = False
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")
        self._in_cell = tag in ("td", "th")

    def handle_endtag(self, tag):
        self._in_cell = False

    def handle_data(self, data):
        self.text += data
        if self._in_cell:
            self.rows[-1][-1] += data

    def all(self, name):
        return [attributes for tag, attributes in self.tags if tag == name]

    def row(self, *names):
        (row,) = (row[len(names) :] for row in self.rows if tuple(row[: len(names)]) == names)
        return row

    def plots(self):
        return {figure["id"].removeprefix("plot-") for figure in self.all("figure")}

    def images(self):
        return [base64.b64decode(each["src"].split(",")[1]).decode() for each in self.all("img")]


def reported(fit, folder):
    fit.report(folder / "report.html")
    return Page(folder / "report.html")


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({RESPONSE: rng.normal(size=60), FACTOR: LEVELS * 12})
    data.loc[0, RESPONSE], data.loc[1:2, FACTOR] = np.nan, None
    fit = quick(f"`{RESPONSE}` ~ 0 + `{FACTOR}`", data, 30, missing="drop")
    return fit, reported(fit, tmp_path_factory.mktemp("odd"))


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    data, context = surveyed(150), {"mesh": square_mesh(0.08)}
    data["n"] = np.random.default_rng(0).poisson(np.exp(data.z))
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        fit = ff.fit("n ~ matern(x, y, mesh=mesh)", data, family="poisson", context=context, seed=1)
    return fit, reported(fit, tmp_path_factory.mktemp("mapped"))


@pytest.fixture(scope="module")
def small():
    return ff.fit("y ~ 1", {"y": [1, 2, 4, 3, 6]}, priors={"sigma": "fixed(2)"}, seed=1)


def test_every_plot_has_a_caption():
    assert sorted(name for captions in SECTIONS.values() for name in captions) == sorted(PLOTS)


def test_names_stay_text(odd):
    _, page = odd
    assert not page.all("script") + page.all("b")
    assert page.text.count(f"Model of {RESPONSE}") == 2  # the title and the heading
    names = {row[0] for row in page.rows}
    assert all(f"{FACTOR}[{level}]" in names for level in LEVELS)
    assert any(f"{FACTOR}[{LEVELS[1]}]" in image["alt"] for image in page.all("img"))
    labels = {text for svg in page.images() for text in ElementTree.fromstring(svg).itertext()}
    assert {RESPONSE, FACTOR, *LEVELS} <= labels


def test_rows_and_problems_are_told(odd, small, tmp_path):
    fit, page = odd
    for phrase in ("Fitted to 57 rows", "Dropped 2 rows", "1 row without a response", "MCMC: 2"):
        assert phrase in page.text
    assert fit.check().problems[0].remedy in page.text
    assert "All checks passed" not in page.text
    assert "All checks passed" in reported(small, tmp_path).text


def test_the_page_needs_nothing_else(mapped):
    _, page = mapped
    targets = [each[key] for _, each in page.tags for key in ("src", "href") if key in each]
    anchors = {f"#{each['id']}" for _, each in page.tags if "id" in each}
    assert all(target.startswith("data:") or target in anchors for target in targets)
    assert not re.search(r"https?:|url\(|@import", page.source)
    images = "".join(page.images())
    assert set(re.findall(r'(?:href="|url\()(#|\w+)', images)) == {"#", "data"}
    assert str(Path(ff.__file__).parent) not in page.source + images


def test_the_plots_fit_the_model(odd, mapped):
    usual = {"coefficients", "hyperparameters", "fitted", "observed", "pit", "qq"}
    assert odd[1].plots() == usual | {"boxplots", "traces"}
    assert mapped[1].plots() == usual | {"field", "mesh", "random", "variogram", "predictor"}
    for _, page in (odd, mapped):
        assert "Not shown" not in page.text
        assert len(page.all("figcaption")) == len(page.plots())
        assert all(re.match(r".+: .+ Across: \w", image["alt"]) for image in page.all("img"))


def test_the_tables_hold_the_fits_numbers(mapped):
    fit, page = mapped
    for name, row in fit.summary().iterrows():
        expected = row[["mean", "sd", "lower", "upper"]].tolist()
        assert list(map(float, page.row(name)[:4])) == pytest.approx(expected, abs=row.sd / 100)
    with warnings.catch_warnings(action="ignore", category=ff.FitWarning):
        for name, value in fit.criteria().items():
            assert float(page.row(name)[0].replace(",", "")) == pytest.approx(value, abs=0.051)


def test_criteria_say_when_they_use_fewer_draws(odd, monkeypatch):
    fit, page = odd
    assert "To save time" not in page.text
    monkeypatch.setattr(subsample, "MOST_NUMBERS", 1)
    cells = tables.tables(fit._result)[-1].cells
    assert "30 of the 60 draws" in cells.caption
    assert float(cells.frame.value["dic"]) == pytest.approx(float(page.row("dic")[0]), abs=3)


def test_a_curve_by_sir_has_its_landmarks(tmp_path):
    trees = ff.datasets.simulate_growth().query("water == 'rain'")
    trees = trees.assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(trees.day, "D"))
    fit = ff.fit("height ~ logistic(day) + ar(day)", trees, engine="sir", seed=1)
    page, late = reported(fit, tmp_path), fit.growth().loc["time_to_90%"]
    assert float(page.row("time_to_90%")[0]) == pytest.approx(late["mean"], abs=late.sd / 100)
    assert page.row("time_to_90%")[5] == f"{late['date']:%Y-%m-%d}"
    assert page.plots() & {"curves", "autocorrelation", "traces"} == {"curves", "autocorrelation"}
    assert "An autoregression of order 1 along day" in page.text


@pytest.mark.parametrize(
    ("lines", "family", "phrases"),
    [
        (
            ["y | bounds(0, 20) ~ s(x, by=date, k=5)", "x ~ measured(w1, w2, unit=cell)"],
            "beta",
            [
                "from 0 to 20",
                "The precision, phi, has the log link",
                "in x: a penalised spline of 5 basis functions. There is one for each of the 2",
                "differences from june",
                "by w1, w2. Each cell has one true value",
            ],
        ),
        (
            ["n | trials(m) ~ (0 + clay | g) + ridge(w1, w2) + icar(g, graph=next) + offset(w1)"],
            "binomial",
            [
                "out of m trials",
                "The chance of success, mu, has the logit link",
                "A random effect of clay for each of the 3 levels of g",
                "2 linear effects, shrunk",
                "each of the 3 regions of g",
                "A known part",
            ],
        ),
    ],
)
def test_the_words_describe_each_term(sensed, lines, family, phrases):
    data = sensed.assign(n=sensed.y.round(), m=30, g=sensed.cell % 3)
    result = quick(lines, data, 30, family=family, context={"next": {0: [1], 1: [2]}})._result
    text = str(words.facts(result) + words.parts(result))
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_a_loaded_fit_gives_the_same_file_in_any_style(small, tmp_path):
    first = reported(small, tmp_path).source
    small.save(tmp_path / "saved.fit")
    with plt.style.context("dark_background"):
        assert reported(ff.load(tmp_path / "saved.fit"), tmp_path).source == first
        assert plt.rcParams["figure.facecolor"] == "black"
    assert "Chosen for sigma" in first


def test_many_coefficients_share_a_panel(tmp_path, capsys):
    data = {"f": list("abcdefghijklmn") * 3, "y": np.random.default_rng(0).normal(size=42)}
    ff.fit("y ~ f", data, seed=1).report(tmp_path / "report.html", progress=True)
    page = Page(tmp_path / "report.html")
    assert sum(image["alt"].startswith("Coefficients") for image in page.all("img")) == 1
    assert "Drawing plots" in capsys.readouterr().err


def test_a_failure_loses_only_its_own_part(small, tmp_path, monkeypatch):
    def broken(*_):
        raise OSError("/home/someone/secret")

    def refused(*_):
        raise ff.InputError("There are too few rows.")

    monkeypatch.setattr(residuals, "_pit", broken)
    monkeypatch.setattr(tables, "pointwise", refused)
    before = plt.get_fignums()
    with pytest.warns(ff.FitWarning, match="lacks 'Calibration'.*secret"):
        page = reported(small, tmp_path)
    assert "Not shown: Calibration. It failed with an unexpected OSError." in page.text
    assert "Not shown: Criteria. There are too few rows." in page.text
    assert "secret" not in page.source
    assert any("Q-Q" in image["alt"] for image in page.all("img"))
    assert plt.get_fignums() == before


def test_an_interrupted_report_leaves_the_old_file(small, tmp_path, monkeypatch):
    def interrupted(path, content):
        path.write_text("half")
        raise KeyboardInterrupt

    (path := tmp_path / "report.html").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        small.report(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "message"), [("absent/report.html", "there is no folder"), ("", "it is a folder")]
)
def test_a_bad_path_is_refused_before_the_work(small, tmp_path, monkeypatch, name, message):
    monkeypatch.setattr(words, "facts", None)
    with pytest.raises(ff.InputError, match=message):
        small.report(tmp_path / name)
