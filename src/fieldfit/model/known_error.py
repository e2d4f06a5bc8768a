"""known_error(): its options, its checks, and the form that it takes in a model."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from fieldfit.arrays import Array
from fieldfit.errors import InputError
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Literal, Name, Node, Operation
from fieldfit.formula.table import Table
from fieldfit.geo.covariance import JITTER
from fieldfit.geo.inflation import covariance_matrix, variance_of_sum
from fieldfit.geo.matern import Matern, ordered_places
from fieldfit.geo.pair_sums import EXACTLY_NEGLIGIBLE, reach_of
from fieldfit.io.tables import read
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import fixed
from fieldfit.residuals.known import LABEL, PLACE, SD, KnownError, read_sds
from fieldfit.terms.base import Site
from fieldfit.terms.field import survey
from fieldfit.terms.known_error import ErrorTerm, MaternError, MatrixError, Numbered

OPTIONS = "var sd cov range nu by method nugget"
METHODS = ("exact", "inflate", "ignore")
MAX_DENSE = 5_000  # rows of a cov= that is treated exactly
FORMS = (
    "Write known_error(var=v) for independent errors, known_error(x, y, sd=, range=) for spatially "
    "correlated ones, or known_error(cov=matrix)."
)


class Treatment(NamedTuple):
    """How the error enters the model, which the formula alone decides."""

    method: str  # "ignore" for independent errors, which have no correlation to follow
    nugget: bool

    @property
    def leaves_no_noise(self) -> bool:
        return self.method == "exact" and not self.nugget


@dataclass(frozen=True)
class Stated:
    """What the call says, before any row is dropped."""

    options: Options
    treatment: Treatment
    given: Node | None
    shape: Matern | Array | sparse.csr_array | None
    row_columns: dict[str, Array]


def treatment_of(call: Call) -> Treatment:
    options = Options(call, {}, OPTIONS, range(3))
    if (method := options.typed("method", "exact")) not in METHODS:
        raise options.error("method", "'exact', 'inflate' or 'ignore'")
    correlated = call.arguments or "cov" in options.nodes
    return Treatment(method if correlated else "ignore", options.typed("nugget", False))


def read_known_error(call: Call, table: Table, response: Node) -> Stated:
    options = Options(call, table.context, OPTIONS, range(3))
    sizes = options.nodes.keys() & {"var", "sd", "cov"}
    spatial = options.nodes.keys() & {"range", "nu", "by"}
    if len(sizes) != 1 or (spatial and not call.arguments):
        raise InputError(f"{call} needs one of var=, sd= and cov=. {FORMS}")
    given, shape = None, options.value("cov")
    if isinstance(shape, Matern) and call.arguments and spatial <= {"by"}:
        sds = np.full(len(table), shape.sd)
    elif shape is None:
        given, sds = _sds(options, table, sizes.pop())
        shape = _matern(options) if call.arguments else None
    elif call.arguments or isinstance(shape, Matern):
        raise InputError(f"In {call}, coordinates go with cov=ff.Matern(...) alone. {FORMS}")
    else:
        shape = read(shape) if isinstance(shape, str) else getattr(shape, "covariance", shape)
        shape = covariance_matrix(shape, f"In {call}, cov=")
        if shape.shape[0] != len(table):
            raise options.error("cov", f"a matrix with one row for each of the {len(table):,} rows")
        sds = np.sqrt(shape.diagonal())
    # A row that is only predicted needs no error.
    sds = np.where(np.isnan(sds) & table.blank(response.names()), 0.0, sds)
    columns = {SD.name: sds, PLACE.name: np.arange(len(table))}
    return Stated(options, treatment_of(call), given, shape, columns)


def _sds(options: Options, table: Table, key: str) -> tuple[Node | None, Array]:
    node: Node = options.nodes[key]
    if isinstance(node, Literal) and isinstance(node.value, str):
        raise options.error(key, "a number or a column's name, without quotes")
    is_array = (
        isinstance(node, Name) and node.name not in table.frame and node.name in table.context
    )
    if is_array:
        if (values := options.numbers(key, None)).shape not in ((), (len(table),)):
            raise options.error(key, f"one number, or one for each of the {len(table):,} rows")
        table, node = table.assign({SD.name: values * np.ones(len(table))}), SD
    node = Call("sqrt", (node,)) if key == "var" else node
    return None if is_array else node, read_sds(node, table)


def _matern(options: Options) -> Matern:
    if "range" not in options.nodes:
        raise InputError(f"{options.call} needs the error's range=. {FORMS}")
    return Matern(1, options.value("range"), options.value("nu", 1))


def freeze_known_error(
    stated: Stated, site: Site, table: Table, rows: Array
) -> tuple[KnownError, Table]:
    """`rows` are those of the table with a response, in their standard order, as in `site`."""
    sds, (method, nugget) = site.table.numbers(SD), stated.treatment
    inflation = _variance_of_sum(stated, site, sds) / (sds @ sds) if method == "inflate" else 1.0
    typical, places = math.sqrt(inflation * np.mean(sds**2)), np.full(len(table), -1)
    term = None
    if stated.treatment.leaves_no_noise or nugget:
        term, places[rows] = _term(stated, site, typical)
    text = _description(stated, inflation, len(sds))
    known = KnownError(text, stated.given, inflation, typical, term, nugget, stated.shape is None)
    every = table.numbers(SD) * math.sqrt(inflation)
    return known, table.assign({SD.name: np.where(every > 0, every, typical), PLACE.name: places})


def _points(stated: Stated, site: Site) -> Array:
    """The levels of `by` are laid side by side, so far apart as to be independent."""
    shape = stated.shape
    assert isinstance(shape, Matern)
    points = survey(stated.options, site).places.read(site.table).copy()
    if by := stated.options.nodes.get("by"):
        gap = np.ptp(points[:, 0]) + shape.range * reach_of(shape.nu, EXACTLY_NEGLIGIBLE)
        points[:, 0] += gap * site.table.labels(by)[0]
    return points


def _matrix(stated: Stated, site: Site) -> Array | sparse.csr_array:
    assert stated.shape is not None and not isinstance(stated.shape, Matern)
    rows = site.table.numbers(PLACE).astype(int)
    return stated.shape[np.ix_(rows, rows)]


def _variance_of_sum(stated: Stated, site: Site, sds: Array) -> float:
    if isinstance(stated.shape, Matern):
        return variance_of_sum(stated.shape, _points(stated, site), sds)
    if (total := float(_matrix(stated, site).sum())) <= 0:
        raise stated.options.error("cov", "positive definite")
    return total


def _term(stated: Stated, site: Site, typical: float) -> tuple[ErrorTerm, Array]:
    """With each row's place in it."""
    shape, places = stated.shape, np.arange(len(site.table))

    def common(count: int) -> tuple[str, tuple[Numbered], tuple[Parameter]]:
        margin = Numbered(PLACE, Operation(("/",), (SD, Literal(typical))), count)
        return LABEL, (margin,), (Parameter(f"{LABEL}.sd", fixed(typical), typical, typical, 0.0),)

    if stated.treatment.method != "exact":
        return ErrorTerm(*common(len(places))), places
    if not isinstance(shape, Matern):
        return MatrixError(*common(len(places)), _root(stated, site)), places
    points, places = ordered_places(_points(stated, site))
    if stated.treatment.leaves_no_noise and (repeated := np.bincount(places)[places] > 1).any():
        raise InputError(
            f"Some places are repeated, as in {site.table.where(repeated)}. Under "
            f"{stated.options.call} such rows have the very same error, and so cannot differ. Add "
            "nugget=True for noise of their own, or by= for separate surveys."
        )
    return MaternError(*common(len(points)), points, shape.range, shape.nu), places


def _root(stated: Stated, site: Site) -> Array:
    if len(site.table) > MAX_DENSE:
        raise InputError(
            f"{stated.options.call} has {len(site.table):,} rows, and a matrix is treated exactly "
            f"up to {MAX_DENSE:,}. Use larger cells, or method='inflate'."
        )
    matrix, sds = _matrix(stated, site), site.table.numbers(SD)
    matrix = sparse.csr_array(matrix).toarray() / sds / sds[:, None]
    root, failed = linalg.lapack.dpotrf(matrix + JITTER * np.eye(len(sds)), 1)
    if failed:
        raise stated.options.error("cov", "positive definite")
    return np.asarray(root)


def _description(stated: Stated, inflation: float, rows: int) -> str:
    if stated.shape is None:
        return "The response's errors are known, and independent."
    source = "have a known covariance matrix"
    if isinstance(shape := stated.shape, Matern):
        source = f"have a known Matérn correlation (range {shape.range:.4g}, ν = {shape.nu:g})"
    outcomes = {
        "exact": "which the fit follows",
        "ignore": "which the fit ignores, so its intervals are too narrow",
        "inflate": f"for which the fit multiplies their variances by {inflation:.4g}: the "
        f"{rows:,} rows count as {rows / inflation:,.1f}",
    }
    return f"The response's errors {source}, {outcomes[stated.treatment.method]}."
