"""icar(region, graph=): an intrinsic autoregression on neighbouring regions.

    p(x) ∝ exp(−Σ c (xᵢ − xⱼ)² / (2 sd²)) over the pairs of neighbours.

In each connected part of the graph x sums to zero, and c makes the geometric mean of its
variances sd² (Sørbye and Rue's scaling). A region without neighbours is N(0, sd²).

A constraint would make the precision dense. Instead each part's regions form a balanced binary
tree, and xᵢ = zᵢ − Σ z(children of i), where the root has no z. So zᵢ is the sum of x over a
subtree, and few are large: differences along a path lose 500 times more to rounding.
"""

import numpy as np
import pandas as pd
from scipy import sparse

from fieldfit import linalg
from fieldfit.arrays import Array, floats
from fieldfit.errors import InputError, choices, counted, listing
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call, Node, as_written
from fieldfit.formula.table import Table
from fieldfit.io.archive import storable
from fieldfit.terms import penalties
from fieldfit.terms.base import Site, Term
from fieldfit.terms.graphs import FORMS, Neighbourhood, read_graph
from fieldfit.terms.margins import Basis, Margin

MAX_REGIONS = 200_000


@storable
class Regions(Margin):
    """Region i has the effect Σⱼ signs[i, j] z[columns[i, j]]."""

    expression: Node
    regions: tuple[str, ...]
    columns: Array
    signs: Array

    @property
    def size(self) -> int:
        return int(self.columns.max()) + 1

    def read(self, table: Table) -> Array:
        return _region_numbers(self.expression, self.regions, table)

    def basis(self, covariate: Array) -> Basis:
        return Basis(covariate, self.columns, self.signs[covariate])

    def grid(self, points: int) -> tuple[Array, Array]:
        return np.arange(len(self.regions)), np.array(self.regions, object)


@storable
class Autoregression(Term):
    """The fields list one triangle of the precision of z when sd = 1."""

    rows: Array
    columns: Array
    unscaled: Array

    def penalty(self) -> penalties.Penalty:
        return penalties.scaled(self.rows, self.columns, self.unscaled, self.size)


def icar(call: Call, site: Site) -> list[Term]:
    """icar(region, graph=)"""
    options = Options(call, site.table.context, "graph name", range(1, 2))
    (node,) = call.arguments
    site.refuse_latent(node)
    regions, adjacency = _graph(options, node, site.table)
    _region_numbers(node, regions, site.table)
    part = _connected_parts(adjacency)
    precision, order = _scaled_laplacian(adjacency, part)
    margin = Regions(node, regions, *_sum_to_zero(order, part))
    basis = margin.basis(np.arange(len(regions))).matrix(margin.size)
    triangle = sparse.tril(basis.T @ precision @ basis, format="coo")
    label = site.label(options, str(node))
    if (sizes := np.bincount(part)).size > 1:
        site.note(_note_on_parts(label, sizes))
    sd = site.field_sd(f"{label}.sd")
    return [Autoregression(label, (margin,), (sd,), triangle.row, triangle.col, triangle.data)]


def _graph(options: Options, node: Node, table: Table) -> Neighbourhood:
    if "graph" not in options.nodes:
        raise InputError(
            f"{options.call} needs graph=, naming an entry of context= that says which regions are "
            f"neighbours. {FORMS}"
        )
    given, in_data = options.value("graph"), table.labels(node)[1]
    try:
        graph = read_graph(given, as_written(node), in_data)
    except InputError as error:
        raise InputError(f"Cannot use the graph of {options.call}. {error}") from None
    if not graph.adjacency.nnz:
        raise InputError(
            f"In the graph of {options.call}, no two regions are neighbours. Check it, or use "
            f"(1 | {node}) for independent regions."
        )
    if len(graph.regions) > MAX_REGIONS:
        raise InputError(
            f"The graph of {options.call} has {len(graph.regions):,} regions, and the limit is "
            f"{MAX_REGIONS:,}. Merge regions, or use matern() on their centres."
        )
    return graph


def _region_numbers(node: Node, regions: tuple[str, ...], table: Table) -> Array:
    codes, labels = table.labels(node)
    numbers = pd.Index(regions).get_indexer(labels)
    if unknown := [label for label, number in zip(labels, numbers, strict=True) if number < 0]:
        raise InputError(
            f"'{as_written(node)}' has regions that are not in the graph ({listing(unknown)}), in "
            f"{table.where(numbers[codes] < 0)}. Correct them, or add them to the graph and fit "
            f"with that; a region without neighbours can be paired with itself. "
            + choices(unknown[0], regions)
        )
    return np.asarray(numbers[codes])


def _connected_parts(adjacency: sparse.csr_array) -> Array:
    from scipy.sparse import csgraph

    return np.asarray(csgraph.connected_components(adjacency, directed=False)[1])


def _note_on_parts(label: str, sizes: Array) -> str:
    alone = int(np.sum(sizes == 1))
    return (
        f"The graph of {label} has {counted(len(sizes) - alone, 'connected part')}, in which the "
        f"effects sum to zero, and {counted(alone, 'region')} without neighbours."
    )


def _scaled_laplacian(adjacency: sparse.csr_array, part: Array) -> tuple[sparse.csr_array, Array]:
    """The precision of x when sd = 1, and an order in which its factor is sparse.

    Adding 1 to one diagonal entry of a part's Laplacian gives it an inverse G. Given a zero sum,
    the covariance is P G P, where P subtracts the part's mean.
    """
    sizes = np.bincount(part)
    alone = sizes[part] == 1
    laplacian = sparse.diags_array(adjacency.sum(axis=1)) - adjacency
    ground = np.zeros(len(part))
    ground[np.unique(part, return_index=True)[1]] = 1.0
    triangle = sparse.tril(laplacian + sparse.diags_array(ground), format="coo")
    analysis = linalg.analyse(triangle.row, triangle.col, len(part))
    factor = linalg.new_factor(analysis)
    linalg.factorise(factor, floats(triangle.data))
    triangle.data = linalg.selected_inverse(factor)
    means = linalg.solve(factor, 1 / sizes[part])
    variances = triangle.diagonal() - 2 * means + (np.bincount(part, means) / sizes)[part]
    scales = np.exp(np.bincount(part, np.log(np.where(alone, 1.0, variances))) / sizes)
    precision = sparse.diags_array(scales[part]) @ laplacian + sparse.diags_array(1.0 * alone)
    return precision, analysis.elimination.order.astype(np.intp)


def _sum_to_zero(order: Array, part: Array) -> tuple[Array, Array]:
    """Each region's three columns and signs: its own, its left child's and its right child's.

    Subtrees are runs of the order of elimination, and so are mostly compact on the map.
    """
    order, sizes = order[np.argsort(part[order], kind="stable")], np.bincount(part)
    members = np.full((len(part), 3), -1)
    high = np.cumsum(sizes)
    low = high - sizes
    parent = order[(low + high) // 2]
    members[parent[sizes == 1], 0] = parent[sizes == 1]
    while len(low):
        middle = (low + high) // 2
        low, high = np.r_[low, middle + 1], np.r_[middle, high]
        parent, side = np.tile(order[middle], 2), np.repeat([1, 2], len(middle))
        low, high, parent, side = (each[low < high] for each in (low, high, parent, side))
        child = order[(low + high) // 2]
        members[child, 0] = members[parent, side] = child
    present, column = members >= 0, np.cumsum(members[:, 0] >= 0) - 1
    # A spare entry repeats one of the row's real columns, so that it adds nothing to the pattern.
    members = np.where(present, members, members.max(axis=1, keepdims=True))
    return column[members], present * np.array([1.0, -1.0, -1.0])
