"""Reading a call of matern(): its options, its priors and its meshes."""

from dataclasses import replace
from typing import Any

import numpy as np

from fieldfit.arrays import Array
from fieldfit.errors import InputError, counted
from fieldfit.formula.options import Options
from fieldfit.formula.syntax import Call
from fieldfit.geo.mesh import Mesh
from fieldfit.geo.meshing import is_transect
from fieldfit.geo.regions import planar_boundary
from fieldfit.io import tables
from fieldfit.priors.choice import Parameter
from fieldfit.priors.distributions import normal, pc_range
from fieldfit.terms.automatic_mesh import Designer, MeshSize
from fieldfit.terms.base import Site, Term
from fieldfit.terms.by import By, read_by
from fieldfit.terms.field import Survey, distinct_points, survey
from fieldfit.terms.matern import Matern, Nodes, ranges

MAX_COEFFICIENTS = 2_000_000
LONG_RANGE_NODES = 3_000
STRETCH_SD = 0.6  # the ratio of the ranges then has the median 2, and exceeds 6 in 1%
FIRST_CELLS = 600  # effective coefficients that the first mesh allows for, at most
SATURATED = 0.5  # with this many effective coefficients per node, a pilot shows only a lower limit


def matern(call: Call, site: Site) -> list[Term]:
    """matern(x, y, mesh=, boundary=, by=, anisotropic=False, scales=1)"""
    allowed = "mesh boundary by anisotropic scales name"
    options = Options(call, site.table.context, allowed, range(1, 3))
    found, by, scales = survey(options, site), read_by(options, site), options.value("scales", 1)
    if len(call.arguments) == 1 or (is_transect(found.points) and "mesh" not in options.nodes):
        raise InputError(
            f"The places of {call} lie on one line, which a mesh cannot cover. For a transect, "
            f"use gp({', '.join(map(str, call.arguments))})."
        )
    if isinstance(scales, bool) or scales not in (1, 2):
        raise options.error("scales", "1 or 2")
    if {"mesh", "boundary"} <= options.nodes.keys():
        raise InputError(f"{call} takes a mesh or a boundary. Give the boundary to Mesh.build.")
    designer = _designer(options, found, site, site.space.most_nodes // by.copies)
    parts = [(*found.range_and_sd(by, site), *_stretch(options, by, site))]
    nodes = [
        _given(options, found, site)
        if "mesh" in options.nodes
        else _automatic(designer, parts[0], site)
    ]
    if scales == 2:
        third = found.span / 3
        long = Parameter(f"{by.label}.long_range", pc_range(third, 0.5), third, third, 0.0)
        parts.append(
            (site.priors.parameter(long), site.field_sd(f"{by.label}.long_sd", by.multiplier))
        )
        coarse = replace(designer, most_nodes=min(LONG_RANGE_NODES, designer.most_nodes))
        nodes.append(_automatic(coarse, parts[1], site, follow_data=False))
    if by.copies * nodes[0][0].size > MAX_COEFFICIENTS:
        raise InputError(
            f"{call} is too large for memory, with more than {MAX_COEFFICIENTS:,} coefficients. "
            "Use a coarser mesh, or fewer levels of by=."
        )
    _note_meshes(by.label, [places for places, _ in nodes if places.automatic], site)
    return [
        Matern(by.label, (*by.margins, places), part, int(scales), settled)
        for part, (places, settled) in zip(parts, nodes, strict=True)
    ]


def _note_meshes(label: str, automatic: list[Nodes], site: Site) -> None:
    sizes = [
        f"{each.size:,} nodes with edges of about {float(f'{each.edge:.3g}'):,g}"
        for each in automatic
    ]
    if sizes:
        site.note(f"The automatic mesh of {label} has {', and a second one '.join(sizes)}.")


def _stretch(options: Options, by: By, site: Site) -> list[Parameter]:
    names = ("stretch_x", "stretch_diagonal") if options.typed("anisotropic", False) else ()
    prior = normal(0, STRETCH_SD)
    return [site.priors.parameter(Parameter(f"{by.label}.{n}", prior, 0.0, 1.0)) for n in names]


def _designer(options: Options, found: Survey, site: Site, most_nodes: int) -> Designer:
    places, covered, rows = found.places, found.points, site.space.rows
    if (boundary := options.value("boundary")) is not None:
        boundary = tables.read(boundary) if isinstance(boundary, str) else boundary
        boundary = planar_boundary(boundary, places.coordinates, places.projection, places.crs)
    elif rows is not None and len(rows) > len(site.table):
        covered = distinct_points(places.read(rows))
    return Designer(found, covered, boundary, max(most_nodes, 100))


def _given(options: Options, found: Survey, site: Site) -> tuple[Nodes, bool]:
    mesh: Any = options.value("mesh")
    if not isinstance(mesh, Mesh):
        raise options.error("mesh", "the name of a Mesh in context=")
    if found.places.projection:
        mesh = mesh.moved(found.places.planar(mesh.vertices))
    triangle = mesh.locate(found.points)[0]
    nodes = _nodes(found, mesh, triangle, None)
    if (triangle < 0).any():
        outside = nodes.outside(site.table)
        raise InputError(
            f"The mesh of {options.call} leaves out {counted(outside.sum(), 'point')}, in "
            f"{site.table.where(outside)}. Check that it has the same coordinates in the same "
            "order, or leave out mesh=."
        )
    return nodes, True


def _automatic(
    designer: Designer, hyperparameters: tuple[Parameter, ...], site: Site, follow_data: bool = True
) -> tuple[Nodes, bool]:
    """The mesh, and whether it is final."""
    found, pilot, name = designer.survey, site.space.pilot, hyperparameters[0].name
    typical = np.array([each.allowed(each.typical) for each in hyperparameters])
    informed, before = min(len(found.points) / 24, FIRST_CELLS), None
    if pilot and isinstance(term := pilot.terms[name], Matern):
        before, informed = term.places, pilot.informed[name] / term.copy_count
        informed *= 2 if informed > SATURATED * len(before.occupied) else 1
    size = designer.size(*ranges(typical), informed * follow_data)
    if before and before.automatic.serves(size):
        return before, True
    plan, size = designer.plan(size)
    if before and before.automatic.serves(size):
        return replace(before, automatic=replace(before.automatic, capped=True)), True
    mesh = plan.build()
    return _nodes(found, mesh, mesh.locate(found.points)[0], size), bool(before and size.capped)


def _nodes(found: Survey, mesh: Mesh, triangle: Array, size: MeshSize | None) -> Nodes:
    occupied = np.zeros(len(mesh.vertices), bool)
    occupied[mesh.triangles[triangle]] = True
    edge = float(np.median(mesh.longest_edges[triangle]))
    return Nodes(**vars(found.places), mesh=mesh, occupied=occupied, edge=edge, automatic=size)
