"""Where a curve turns or bends, given its draws (draw, point) on an even grid.

Features are found on the mean curve, and kept if they stand out from the posterior's noise. Each is
then located again in every draw, which gives its interval. Places are in steps of the grid.
"""

import itertools
from typing import NamedTuple

import numpy as np

from fieldfit.arrays import Array
from fieldfit.posterior.optimum import peaks

CLEAR = 3.0  # posterior sds; more than usual, as the features are the largest of many
CLEAR_SHAPE = 2.0  # the same for a turn's shape, which is tested only once
LEAST_HEIGHT = 0.05  # of a rise or fall, as a share of the curve's
LEAST_BEND = 0.02  # the same for a bend's distance from its chord, and a turn's from a cubic
# The slope beyond a bend, over that before it. Towards a parabola's peak it is 1/3.
FLAT, FLAT_BY_A_TURN = 0.4, 0.2
STEEP = 0.8  # of the greatest slope
EDGE = 2  # steps


class Cut(NamedTuple):
    kind: str
    places: Array  # in each draw


def find_cuts(curves: Array, bulk: slice = slice(None)) -> list[Cut]:
    """The curve's height is taken over the `bulk`, which a sparse tail cannot dwarf."""
    mean = curves.mean(axis=0)
    if np.ptp(mean) <= 1e-9 * np.abs(curves).max():
        return []
    height = float(np.ptp(mean[bulk])) + 1e-300
    ends = _runs(curves, height)
    steepest = [_steepest(mean, *run) for run in itertools.pairwise(ends)]
    found = [
        _knee(curves, height, steepest[0], ends[0]),
        _knee(curves, height, steepest[-1], ends[-1]),
    ]
    for k, at in enumerate(ends[1:-1]):
        found += _at_a_turn(
            curves, height, at, steepest[k : k + 2], slice(ends[k], ends[k + 2] + 1)
        )
    return sorted(filter(None, found), key=lambda cut: np.median(cut.places))


def _at_a_turn(
    curves: Array, height: float, at: int, steepest: list[int], around: slice
) -> list[Cut | None]:
    """The turning point with any bend beside it, or else the two ends of a plateau."""
    sign = np.sign(np.mean(curves[:, at] - curves[:, around.start]))
    turn = Cut("peak" if sign > 0 else "trough", around.start + peaks(sign * curves[:, around])[0])
    bends = [_knee(curves, height, steep, at) for steep in steepest]
    for side, bend in enumerate(bends.copy()):
        if bend and not bends[1 - side]:
            place = round(np.median(bend.places))
            if not _is_clear(curves[:, at] - curves[:, place], LEAST_HEIGHT * height):
                bends[1 - side] = _knee(curves, height, steepest[1 - side], place)  # a plateau
    hills, knees = sign * curves, [round(np.median(bend.places)) for bend in bends if bend]
    is_level = len(knees) == 2 and _is_level(hills, [steepest[0], *knees, steepest[1]], height)
    if not (is_level or _has_flat_top(hills[:, steepest[0] : steepest[1] + 1], height)):
        return [turn]
    return bends if all(bends) else [*bends, turn]


def _is_level(hills: Array, places: list[int], height: float) -> bool:
    """Whether the top lies clearly below the cubic through two knees and the slopes beside them.

    This sees a sharp plateau that is too narrow for `_has_flat_top`.
    """
    if (np.diff(places) < 1).any():
        return False
    middle = (places[1] + places[2]) // 2
    cubic = np.polynomial.polynomial.polyfit(np.subtract(places, middle), hills[:, places].T, 3)[0]
    shortfall = cubic - hills[:, middle]
    return bool(shortfall.mean() > 0) and _is_clear(shortfall, LEAST_BEND * height)


def _has_flat_top(hills: Array, height: float) -> bool:
    """Whether the top is clearly flatter than a cubic's, by its fourth Legendre coefficient.

    The shoulders of any smooth peak lie clear of their chords, and one seems to level off whenever
    noise moves the peak away from it. This coefficient does not depend on where the peak is.
    """
    mean = hills.mean(axis=0)
    above = np.flatnonzero(mean >= max(mean[0], mean[-1]))
    top = hills[:, above[0] : above[-1] + 1]
    if top.shape[1] < 5:
        return False
    quartic = np.polynomial.legendre.legfit(np.linspace(-1, 1, top.shape[1]), top.T, 4)[4]
    return bool(quartic.mean() < 0) and _is_clear(quartic, LEAST_BEND * height, CLEAR_SHAPE)


def _is_clear(sizes: Array, least: float, sds: float = CLEAR) -> bool:
    """Whether these draws are clearly not 0, and their mean is beyond `least`."""
    return bool(abs(sizes.mean()) > max(sds * sizes.std(), least))


def _runs(curves: Array, height: float) -> list[int]:
    """The ends of the stretches in which the curve rises or falls, without the doubtful ones."""
    mean = curves.mean(axis=0)
    rising, least = np.diff(mean) > 0, LEAST_HEIGHT * height
    ends = [0, *(np.flatnonzero(np.diff(rising)) + 1).tolist(), len(mean) - 1]
    while len(ends) > 2:
        changes = np.diff(curves[:, ends], axis=1).T
        doubtful = [k for k, change in enumerate(changes) if not _is_clear(change, least)]
        if not doubtful:
            break
        k = min(doubtful, key=lambda k: abs(changes[k].mean()))
        del ends[max(k, 1) : min(k + 2, len(ends) - 1)]
    return ends


def _steepest(mean: Array, start: int, end: int) -> int:
    """The middle of a run's steepest stretch."""
    slopes = np.diff(mean[start : end + 1]) * np.sign(mean[end] - mean[start])
    top = slopes.argmax()
    gentle = np.r_[-1, np.flatnonzero(slopes < STEEP * slopes[top]), len(slopes)]
    return int(start + (gentle[gentle < top][-1] + gentle[gentle > top][0] + 1) // 2)


def _knee(curves: Array, height: float, steep: int, flat: int) -> Cut | None:
    """The point between the two that is furthest from their chord, if the curve levels off."""
    if (length := abs(flat - steep)) < 2 * EDGE:
        return None
    direction = np.sign(flat - steep)
    climbs = curves[:, steep + direction * np.arange(length + 1)] - curves[:, [steep]]
    climbs *= np.sign(climbs[:, -1].mean())
    above = climbs - climbs[:, -1:] * np.linspace(0, 1, length + 1)
    knee, climb = int(above.mean(axis=0).argmax()), climbs.mean(axis=0)
    if not 0 < knee <= length - EDGE:
        return None
    most = FLAT if flat in (0, curves.shape[1] - 1) else FLAT_BY_A_TURN
    levels_off = (climb[-1] - climb[knee]) / (length - knee) < most * climb[knee] / knee
    is_clear = _is_clear(above[:, knee], LEAST_BEND * height)
    return Cut("bend", steep + direction * peaks(above)[0]) if levels_off and is_clear else None
