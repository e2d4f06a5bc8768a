"""The tutorials run, and print what their pages show.

A page's Python blocks share one namespace, and a `text` block shows what the one before it prints.
To write those blocks and the pictures anew: python tests/test_tutorials.py [page ...]
"""

import io
import math
import re
import sys
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from PIL import Image

import fieldfit as ff

DOCS = Path(__file__).resolve().parent.parent / "docs"
PAGES = sorted(DOCS.glob("tutorials/*.md"))
MANUAL = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
COMING_FROM = DOCS / "coming-from.md"
STEP = re.compile(r"```python\n(?P<code>.*?)```\n(?:\n```text\n(?P<shown>.*?)```\n)?", re.S)
PICTURE = re.compile(r"!\[.*?\]\(\.\./images/(.*?)\)")
NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.(\d+))?")
ESTIMATES = {"mean", "sd", "median", "estimate", "lower", "upper"}
LARGEST_PICTURE = 80_000  # bytes


def printed(code, namespace):
    with redirect_stdout(io.StringIO()) as stream:
        exec(code, namespace)
    plt.close("all")
    return "".join(f"{line.rstrip()}\n" for line in stream.getvalue().splitlines())


def value(number):
    return float(number[0].replace(",", ""))


def tolerances(shown):
    """Yields each number with how far it may move.

    Another CPU rounds differently, which can change a chain as much as another seed does. With 400
    effective draws, the 95% limits of two runs differ by 0.2 sd, or a twentieth of the interval. So
    an estimate may move by 15% of its interval, and any other number by 5% of itself. Each also
    gets one unit of its last digit. The length of a run and its diagnostics may be anything.
    """
    columns = {}
    for line in shown.splitlines():
        if not line or re.search(r"lower +upper", line):
            columns = {word.end(): word[0] for word in re.finditer(r"\S+", line)}
        numbers = [(columns.get(number.end()), number) for number in NUMBER.finditer(line)]
        row = {column: value(number) for column, number in numbers}
        for column, number in numbers:
            digit = 1.001 * 10.0 ** -len(number[1] or "")
            if line.startswith("Engine") or column in {"ess", "rhat"}:
                yield value(number), math.inf
            elif column in ESTIMATES and {"lower", "upper"} <= row.keys():
                yield value(number), digit + 0.15 * (row["upper"] - row["lower"])
            else:
                yield value(number), digit + 0.05 * abs(value(number))


def agrees(shown, found):
    if NUMBER.sub("#", shown).split() != NUMBER.sub("#", found).split():
        return False
    pairs = zip(tolerances(shown), NUMBER.finditer(found), strict=True)
    return all(abs(value(number) - expected) <= limit for (expected, limit), number in pairs)


# One row's Pareto k is noisy, and crosses its limit in some runs.
@pytest.mark.filterwarnings("ignore:The leave-one-out criteria of 'linear plateau'")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_tutorial(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {}
    steps = list(STEP.finditer(text))
    assert sum(step["shown"] is not None for step in steps) == text.count("```text") > 0
    for step in steps:
        shown, found = step["shown"] or "", printed(step["code"], namespace)
        assert agrees(shown, found), f"{page.name} shows\n{shown}\nbut its code prints\n{found}"
    assert set(PICTURE.findall(text)) == {path.name for path in tmp_path.glob("*.png")}
    for name in PICTURE.findall(text):
        assert (DOCS / "images" / name).stat().st_size < LARGEST_PICTURE


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("9.51", "9.55", True),
        ("9.51", "9.70", False),
        ("8185", "450", True),
        ("1,200", "1,230", True),
        ("1,200", "1,400", False),
        ("plateau", "join", False),
    ],
)
def test_only_chance_differences_agree(old, new, expected):
    shown = "         mean  lower  upper   ess\nplateau  9.51   9.26   9.77  8185\n\n1,200 rows\n"
    assert agrees(shown, shown.replace(old, new)) == expected


@pytest.mark.parametrize("page", MANUAL, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]+)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        assert (page.parent / path).exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", (page.parent / path).read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def translations():
    """The formula lines and family in each table cell under the heading "fieldfit"."""
    tables = re.findall(
        r"^\|.* \| fieldfit \|.*\n((?:\|.*\n)+)", COMING_FROM.read_text("utf-8"), re.M
    )
    for row in "".join(tables).splitlines():
        cell = re.split(r"(?<!\\)\|", row)[2].replace(r"\|", "|")
        if lines := re.findall(r"`([^`]* ~ [^`]*)`", cell):
            family = re.search(r'family="(\w+)"', cell)
            yield pytest.param(lines, family[1] if family else "gaussian", id="; ".join(lines))


@pytest.mark.parametrize(("lines", "family"), list(translations()))
def test_translated_formulas_are_models(lines, family):
    ff.Model(lines, family=family)


def regenerate(page):
    namespace = {}

    def with_output(step):
        output = printed(step["code"], namespace)
        return f"```python\n{step['code']}```\n" + (output and f"\n```text\n{output}```\n")

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        page.write_text(STEP.sub(with_output, page.read_text("utf-8")), "utf-8")
        for path in Path().glob("*.png"):
            with Image.open(path) as picture:
                small = picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
            small.save(DOCS / "images" / path.name, optimize=True)


if __name__ == "__main__":
    plt.switch_backend("agg")
    for chosen in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        regenerate(chosen)
        print(f"Wrote {chosen.name}. Check that its prose still fits its numbers.")
