"""What the wide benchmark measures, and which public calls that leaves out."""

import functools
import inspect
import io
import shlex
import string
from collections.abc import Callable
from dataclasses import dataclass

import matplotlib.pyplot as plt
import wide_inputs as inputs

import fieldfit as ff
from fieldfit.cli.app import COMMANDS


@dataclass(frozen=True)
class Entry:
    """A Python call, and the command that does its job.

    The call's parameters and the command's {fields} name inputs of the suite, or results that
    other entries keep. Those are loaded before the clock starts. A command gets them as files.
    """

    label: str  # each word that is a public name counts as measured
    call: Callable | None
    command: str = ""
    keeps: str = ""
    after: "Entry | None" = None  # one that leaves a file for this

    def sides(self):
        return [side for side, has in (("python", self.call), ("command", self.command)) if has]

    def needs(self, side):
        if side == "python":
            return list(inspect.signature(self.call).parameters)
        return [field for _, field, *_ in string.Formatter().parse(self.command) if field]


@dataclass(frozen=True)
class Suite:
    name: str
    title: str
    simulate: Callable
    small: int  # rows
    large: int
    entries: list[Entry]


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def fitting(label, lines, family="gaussian"):
    return Entry(
        label,
        lambda data: ff.fit(lines, data, family=family, seed=1),
        f"fit {{data}} {shlex.join(lines)} --family {family} --seed 1 -o out.fit",
        keeps="fit",
    )


def on_any_fit(*with_commands):
    """The calls whose cost depends most on the model. Those named also run as commands."""
    calls = {
        "predict": (lambda fit, data: fit.predict(data), "predict {fit} {data} -o out.csv"),
        "criteria": (lambda fit: fit.criteria(), "summary {fit} --criteria"),
        "residuals": (lambda fit: fit.residuals(), "residuals {fit} -o out.csv"),
        "plot": (lambda fit: drawn(fit.plot()), "plot {fit} -o out.png"),
        "report": (lambda fit: fit.report("out.html"), "report {fit} -o out.html"),
        "check": (lambda fit: fit.check(), ""),
        "save": (lambda fit: fit.save("out.fit"), ""),
    }
    return [
        *(
            Entry(f"Fit.{name}", call, command if name in with_commands else "")
            for name, (call, command) in calls.items()
        ),
        Entry("load", lambda fit_path: ff.load(fit_path)),
    ]


def round_trip(extension):
    name = f"table.{extension}"
    write = Entry(f"write .{extension}", lambda data: ff.write(data, name))
    return [write, Entry(f"read .{extension}", lambda: ff.read(name), after=write)]


FIELD = "carbon ~ clay + matern(x, y)"
COUNTS = "pods ~ crop + s(dose) + (1 | farm)"
LATENT = ["vigour ~ visit + s(soil)", "soil ~ measured(shallow, deep, unit=place)"]
GROWTH = ["height ~ logistic(day) + ar(day, group=plant)", "asymptote ~ feed + (1 | plant)"]
SERIES = "height ~ logistic(day)"
ERROR = ff.Matern(1, 40)

ON_FIELD = [
    fitting("fit Laplace", [FIELD]),
    *on_any_fit("predict", "plot", "report"),
    Entry("Fit.grid", lambda fit, cell: fit.grid(cell, at={"clay": 20}), keeps="grid"),
    Entry(
        "Fit.predict of that grid",
        lambda fit, grid: fit.predict(grid, above=2),
        "predict {fit} --cell {cell} --at clay=20 --above 2 -o out.tif",
    ),
    Entry("Fit.predict_draws of 1,000 rows", lambda fit, data: fit.predict_draws(data[:1000])),
    Entry("Fit.effect", lambda fit: fit.effect("matern(x, y)")),
    Entry("Fit.mesh", lambda fit: fit.mesh()),
    Entry(
        "cross_validate Blocks",
        lambda fit: ff.cross_validate(fit, ff.Blocks(), seed=1),
        keeps="folds",
    ),
    Entry(
        "cross_validate BufferedLOO (20 folds)",
        lambda fit: ff.cross_validate(fit, ff.BufferedLOO(n=20), seed=1),
    ),
    Entry("CrossValidation.plot", lambda folds: drawn(folds.plot())),
]
ON_COUNTS = [
    fitting("fit Laplace", [COUNTS], "poisson"),
    Entry(
        "Model.fit with a straight line",
        lambda data: ff.Model(COUNTS.replace("s(dose)", "dose"), family="poisson").fit(
            data, seed=1
        ),
        keeps="rival",
    ),
    *on_any_fit("residuals"),
    Entry("Fit.summary", lambda fit: fit.summary(), "summary {fit}"),
    Entry("Fit.describe", lambda fit: fit.describe()),
    Entry("Fit.priors", lambda fit: fit.priors),
    Entry("Fit.draws", lambda fit: dict(fit.draws), "draws {fit} -o out.csv"),
    Entry("Fit.derive", lambda fit: fit.derive(lambda draws: 2 * draws["Intercept"])),
    Entry("Fit.means", lambda fit: fit.means("crop"), "means {fit} crop"),
    Entry("Fit.contrast", lambda fit: fit.contrast("crop"), "contrast {fit} crop"),
    Entry("Fit.optimum", lambda fit: fit.optimum("dose"), "optimum {fit} dose"),
    Entry("Fit.effect", lambda fit: fit.effect("s(dose)"), "effect {fit} s(dose) -o out.csv"),
    Entry(
        "compare",
        lambda fit, rival: ff.compare({"curved": fit, "straight": rival}),
        "compare {fit} {rival}",
        keeps="comparison",
    ),
    Entry("Comparison.plot", lambda comparison: drawn(comparison.plot())),
    Entry(
        "cross_validate KFold",
        lambda fit: ff.cross_validate(fit, ff.KFold(5), seed=1),
        "cv {fit} --k 5 --seed 1",
    ),
    Entry(
        "cross_validate Groups", lambda fit: ff.cross_validate(fit, ff.Groups("farm", 5), seed=1)
    ),
]
ON_LATENT = [
    fitting("fit MCMC", LATENT),
    *on_any_fit(),
    Entry("Fit.latent", lambda fit: fit.latent("soil"), "latent {fit} soil -o out.csv"),
    Entry("Fit.to_arviz", lambda fit: fit.to_arviz()),
    Entry(
        "Fit.zones",
        lambda fit: fit.zones("soil", min_area=500),
        "zones {fit} soil --min-area 500 -o out.csv",
        keeps="zones",
    ),
    Entry("Zones.summary", lambda zones: zones.summary()),
    Entry("Zones.polygons", lambda zones: zones.polygons),
    Entry("Zones.write", lambda zones: zones.write("out.gpkg")),
    Entry("Zones.plot", lambda zones: drawn(zones.plot())),
]
ON_GROWTH = [
    Entry("fit MCMC", lambda data: ff.fit(GROWTH, data, seed=1), keeps="fit"),
    *on_any_fit(),
    Entry("Fit.growth", lambda fit: fit.growth(), "growth {fit}"),
    Entry("Fit.autocorrelation", lambda fit: fit.autocorrelation(), "autocorrelation {fit}"),
]
ON_SERIES = [
    Entry("fit SIR", lambda data: ff.fit(SERIES, data, engine=ff.SIR(), seed=1)),
    Entry(
        "rank_curves (two curves)",
        lambda data: ff.rank_curves(
            data, "height", "day", "feed", group="plant", curves=["logistic", "gompertz"], seed=1
        ),
        "rank {data} height day --by feed --group plant --curves logistic gompertz --seed 1",
        keeps="ranking",
    ),
    Entry("Ranking.summary", lambda ranking: ranking.summary()),
    Entry("Ranking.growth", lambda ranking: ranking.growth()),
    Entry("Ranking.plot", lambda ranking: drawn(ranking.plot())),
]
ON_SUBSETS = [
    Entry(
        "subsemble",
        lambda data: ff.subsemble(FIELD, data, parts=4, seed=1),
        f"subsemble {{data}} '{FIELD}' --parts 4 --seed 1",
        keeps="subsets",
    ),
    Entry("Subsemble.summary", lambda subsets: subsets.summary()),
    Entry("Subsemble.weights", lambda subsets: subsets.weights),
    Entry("Subsemble.predict of 1,000 rows", lambda subsets, data: subsets.predict(data[:1000])),
    Entry("Subsemble.fit", lambda subsets: subsets.fit(1)),
    Entry("Subsemble.plot", lambda subsets: drawn(subsets.plot())),
]
ON_LOGS = [
    Entry(
        "align",
        lambda canopy, probe, cell: ff.align([canopy, probe], cell=cell, by="date"),
        "align {canopy} {probe} --cell {cell} --by date -o out.csv",
        keeps="cells",
    ),
    Entry("Aligned.summary", lambda cells: cells.summary()),
    Entry("Aligned.counts", lambda cells: cells.counts),
    Entry("Aligned.notes", lambda cells: cells.notes),
    Entry("Aligned.plot", lambda cells: drawn(cells.plot())),
]
ON_POINTS = [
    Entry(
        "sample.balanced",
        lambda coords, size: ff.sample.balanced(coords, size, seed=1),
        "sample {data} --size {size} --seed 1 -o out.csv",
        keeps="chosen",
    ),
    Entry("sample.partition", lambda coords: ff.sample.partition(coords, 10, seed=1)),
    Entry("sample.random", lambda coords, size: ff.sample.random(coords, size, seed=1)),
    Entry("sample.balance", lambda coords, chosen: ff.sample.balance(coords, chosen)),
    Entry("sample.plot", lambda coords, chosen: drawn(ff.sample.plot(coords, chosen))),
    Entry(
        "sample.inclusion_probabilities",
        lambda data, size: ff.sample.inclusion_probabilities(data["weight"], size),
    ),
    *round_trip("csv"),
    *round_trip("parquet"),
]
ON_GEOMETRY = [
    Entry(
        "inflation",
        lambda coords: ff.inflation(ERROR, coords),
        "inflate {data} --sd 1 --range 40 --nu 1",
    ),
    Entry("upscale", lambda data: ff.upscale(data, cell=25, error=ERROR)),
    Entry("Matern.simulate", lambda coords: ERROR.simulate(coords, seed=1)),
    Entry("Matern.matrix of one in 25", lambda coords: ERROR.matrix(coords[::25])),
    Entry("Mesh.build", lambda coords, edge: ff.Mesh.build(coords, edge), keeps="mesh"),
    Entry("Mesh", lambda mesh: ff.Mesh(mesh.vertices, mesh.triangles)),
    Entry("Mesh.locate", lambda mesh, coords: mesh.locate(coords)),
    Entry("Mesh.plot", lambda mesh, coords: drawn(mesh.plot(coords))),
]
ON_RASTER = [entry for kind in ("tif", "gpkg", "geojson", "xlsx") for entry in round_trip(kind)]
ON_NOTHING = [
    Entry("datasets.simulate_counts", lambda rows: ff.datasets.simulate_counts(rows)),
    Entry("datasets.simulate_field", lambda rows: ff.datasets.simulate_field(rows // 60, 20)),
    Entry("datasets.simulate_growth", lambda rows: ff.datasets.simulate_growth(rows // 50)),
    Entry("datasets.simulate_logs", lambda rows: ff.datasets.simulate_logs(readings=10 * rows)),
    Entry("datasets.simulate_sine", lambda rows: ff.datasets.simulate_sine(rows)),
    Entry(
        "datasets.simulate_soil of one in 25", lambda rows: ff.datasets.simulate_soil(rows // 25)
    ),
    Entry("datasets.simulate_trial", lambda rows: ff.datasets.simulate_trial(rows // 6)),
]
WITHOUT_SIZE = [
    Entry("priors.elicit", lambda: ff.priors.elicit(150, 400, mean=250)),
    Entry("help", None, "--help"),
    Entry("demo", None, "demo -o demo"),
]
SUITES = [
    Suite("field", "Gaussian field", inputs.field, 300, 10_000, ON_FIELD),
    Suite("counts", "Poisson, groups and a smooth", inputs.counts, 500, 10_000, ON_COUNTS),
    Suite("latent", "Latent covariate", inputs.latent, 300, 1_000, ON_LATENT),
    Suite("growth", "Growth with `ar`", inputs.growth, 150, 1_000, ON_GROWTH),
    Suite("series", "Curves of a few plants", inputs.growth, 40, 100, ON_SERIES),
    Suite("subsets", "Subsets of a field", inputs.field, 800, 5_000, ON_SUBSETS),
    Suite("logs", "Sensor logs", inputs.logs, 10_000, 200_000, ON_LOGS),
    Suite("points", "Samples and tables", inputs.points, 1_000, 100_000, ON_POINTS),
    Suite("geometry", "Covariances and meshes", inputs.points, 500, 10_000, ON_GEOMETRY),
    Suite("raster", "Maps and workbooks", inputs.raster, 500, 10_000, ON_RASTER),
    Suite("examples", "Example data", inputs.nothing, 1_000, 10_000, ON_NOTHING),
    Suite("fixed", "Without a size", inputs.nothing, 0, 0, WITHOUT_SIZE),
]

# Public names that do no work of their own. A class stands for all its members.
NOT_MEASURED = {
    "the engines' and schemes' side of a fit": "MCMC SIR Laplace KFold Groups Blocks BufferedLOO",
    "inner steps of a fit": "Matern.whitener Mesh.moved Mesh.longest_edges priors.Prior",
    "stored values": "Check.ok CrossValidation.radius Fit.data Fit.family Fit.formula Fit.seed "
    "Fit.censored Fit.count Fit.engine Fit.notes Model.context Model.family Model.formula "
    "Subsemble.notes",
    "the examples' true curves": "datasets.SimulatedLogs datasets.field_response "
    "datasets.trial_response",
    "priors, which only hold their arguments": "priors.beta priors.fixed priors.flat priors.gamma "
    "priors.inverse_gamma priors.lognormal priors.normal priors.pc_range priors.pc_sd "
    "priors.student_t priors.uniform priors.variance_inverse_gamma",
}


def public_calls(module=ff, prefix=""):
    """The names of the public functions, and of the classes' own methods and properties."""
    kinds = (property, functools.cached_property, classmethod, staticmethod)
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_calls(value, f"{name}.")
        elif inspect.isclass(value):
            own = [base for base in value.__mro__ if base.__module__.startswith("fieldfit.")]
            for member, how in (item for base in own for item in vars(base).items()):
                if member[0] != "_" and (inspect.isfunction(how) or isinstance(how, kinds)):
                    yield f"{prefix}{name}.{member}"
        elif callable(value):
            yield prefix + name


def unmeasured(suites=SUITES):
    """The public calls and commands that have neither an entry nor an excuse."""
    entries = [entry for suite in suites for entry in suite.entries]
    words = {word for entry in entries if entry.call for word in entry.label.split()}
    excused = set(" ".join(NOT_MEASURED.values()).split())
    calls = {name for name in public_calls() if not {name, name.rpartition(".")[0]} & excused}
    commands = {command.__name__ for group in COMMANDS.values() for command in group}
    commands -= {entry.command.partition(" ")[0] for entry in entries}
    return sorted(calls - words) + [f"fieldfit {name}" for name in sorted(commands)]
