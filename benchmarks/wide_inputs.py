"""The wide benchmark's simulated inputs: a crooked field, clumped points, unbalanced groups.

Each simulator takes a number of rows and a generator, and gives its inputs by name.
"""

import numpy as np
import pandas as pd
import pyproj
import shapely
from scipy import signal, special

CRS = 32633
ORIGIN = np.array([412_000.0, 5_310_000.0])
CORNERS = [(0, 90), (520, 0), (910, 160), (840, 430), (470, 310), (390, 760), (60, 640), (150, 370)]
POND = shapely.Point(ORIGIN + 260).buffer(55)
OUTLINE = shapely.Polygon(ORIGIN + CORNERS).difference(POND)


def clumped_points(count, rng):
    """Seven in ten lie in 40 clumps of unlike weights and widths, and the rest anywhere."""
    centres, widths = rng.uniform(0, 900, (40, 2)), rng.uniform(8, 50, (40, 1))
    weights, points = rng.dirichlet(np.ones(40)), np.empty((0, 2))
    while len(points) < count:
        clump = rng.choice(40, count, p=weights)
        near, anywhere = rng.normal(centres[clump], widths[clump]), rng.uniform(0, 910, (count, 2))
        drawn = ORIGIN + np.where(rng.random((count, 1)) < 0.7, near, anywhere)
        points = np.vstack([points, drawn[shapely.contains_xy(OUTLINE, *drawn.T)]])
    return points[:count].round(2).T


def surface(x, y, wavelength, rng):
    """A sum of waves with an sd of 1, some far shorter than the usual one."""
    frequencies = rng.standard_t(3, (40, 2)) * 2 * np.pi / wavelength
    return sum(np.cos(u * x + v * y + rng.uniform(0, 7)) for u, v in frequencies) / np.sqrt(20)


def cell_for(count):
    """The side of a cell such that about this many cover the field."""
    return float(f"{np.sqrt(OUTLINE.area / count):.3g}")


def table(crs=None, **columns):
    frame = pd.DataFrame(columns)
    frame.attrs = {"crs": f"EPSG:{crs}"} if crs else {}
    return frame


def field(rows, rng):
    x, y = clumped_points(rows, rng)
    clay = rng.gamma(9, 2.5, rows).round(1)
    carbon = 1 + 0.03 * clay + 0.5 * surface(x, y, 700, rng) + rng.normal(0, 0.35, rows)
    data = table(CRS, x=x, y=y, clay=clay, carbon=carbon.round(3))
    return {"data": data, "cell": cell_for(rows)}


def counts(rows, rng):
    """A farm has 25 rows on average, but many have one or two and some have hundreds."""
    shares = rng.lognormal(0, 1.3, rows // 25)
    farm = rng.choice(len(shares), rows, p=shares / shares.sum())
    crop, dose = rng.choice(4, rows, p=[0.55, 0.3, 0.1, 0.05]), 200 * rng.beta(1.5, 2.5, rows)
    log_mean = 0.2 * crop + 1.4 * np.sin(dose / 60) + rng.normal(0, 0.5, len(shares))[farm]
    crops = np.array(["wheat", "barley", "rye", "oats"])[crop]
    pods = rng.poisson(np.exp(log_mean))
    return {"data": table(farm=farm, crop=crops, dose=dose.round(1), pods=pods)}


def latent(rows, rng):
    """A place has three visits on average, and a tenth lack their second reading."""
    places = rows // 3
    x, y = clumped_points(places, rng)
    soil = 30 + 6 * surface(x, y, 500, rng) + rng.normal(0, 3, places)
    shallow, deep = rng.normal([soil - 1, soil + 1], 2.5).round(2)
    deep[rng.random(places) < 0.1] = np.nan
    place, visit = np.divmod(rng.choice(5 * places, rows, replace=False), 5)
    vigour = 0.1 * visit - ((soil[place] - 32) / 12) ** 2 + rng.normal(0, 0.25, rows)
    data = table(CRS, x=x, y=y, shallow=shallow, deep=deep).iloc[place].reset_index(drop=True)
    return {"data": data.assign(place=place, visit=[f"v{v}" for v in visit], vigour=vigour)}


def growth(rows, rng):
    """Plants are measured each week, until they are lost after 12 to 24."""
    plant, week = np.indices((rows // 12 + 1, 24))
    fed = plant % 3 == 0
    errors = signal.lfilter([1], [1, -0.45], rng.normal(0, 2, plant.shape))
    top = 80 + 15 * fed + rng.normal(0, 5, (len(plant), 1))
    height = top * special.expit((week - 8) / 2.2) + errors
    kept = np.flatnonzero(week < rng.integers(12, 25, (len(plant), 1)))[:rows]
    feed = np.where(fed, "fed", "unfed")
    columns = {"plant": plant, "day": 7 * week, "feed": feed, "height": height.round(2)}
    return {"data": table(**{name: each.ravel()[kept] for name, each in columns.items()})}


def logs(rows, rng):
    """Two sensors' logs in degrees, from wavy passes that run in different directions."""
    to_degrees = pyproj.Transformer.from_crs(CRS, 4326, always_xy=True)
    soil_seed = rng.integers(2**32)

    def drive(count, angle):
        steps = np.arange(5 * count)
        across, along = np.divmod(steps * np.sqrt(len(steps) / 6) / len(steps), 1)
        across = across / across.max() + 0.004 * np.sin(20 * along)
        path = 1200 * (along - 0.5 + 1j * (across - 0.5)) * np.exp(1j * angle)
        x, y = rng.normal([path.real, path.imag], 0.3) + (ORIGIN + 400)[:, None]
        inside = np.flatnonzero(shapely.contains_xy(OUTLINE, x, y))[:count]
        x, y = x[inside], y[inside]
        lon, lat = np.round(to_degrees.transform(x, y), 7)
        errors = signal.lfilter([0.8], [1, -0.6], rng.normal(size=(2, len(x))))
        soil = surface(x, y, 600, np.random.default_rng(soil_seed))
        return table(lon=lon, lat=lat), (soil + 0.5 * errors).round(3)

    (probe, readings), visits = drive(rows // 4, 0.4), []
    for date, share in {"2026-05-04": 0.45, "2026-06-15": 0.3}.items():
        visit, (vigour, _) = drive(int(share * rows), 1.7)
        visits.append(visit.assign(date=date, vigour=vigour))
    probe = probe.assign(shallow=readings[0], deep=readings[1])
    return {"probe": probe, "canopy": pd.concat(visits), "cell": cell_for(rows / 150)}


def points(rows, rng):
    x, y = clumped_points(rows, rng)
    return {
        "data": table(CRS, x=x, y=y, weight=rng.lognormal(0, 1, rows).round(3)),
        "coords": np.column_stack([x, y]),
        "size": max(rows // 100, 10),
        "edge": 2 * cell_for(rows),
    }


def raster(rows, rng):
    cell = cell_for(rows)
    x, y = (np.indices((int(910 / cell),) * 2).reshape(2, -1).T + ORIGIN // cell + 0.5).T * cell
    inside = shapely.contains_xy(OUTLINE, x, y)
    x, y = x[inside], y[inside]
    return {"data": table(CRS, x=x, y=y, mean=surface(x, y, 300, rng), sd=rng.random(len(x)))}


def nothing(rows, rng):
    return {"rows": rows}
