"""The report's plots in order, each with a heading and how to read it."""

from typing import NamedTuple

from fieldfit.plots.style import LEVEL, percent

CREDIBLE = f"{percent(LEVEL)} credible"
MAPS = (
    "The first image is the posterior mean: red raises the predictor and blue lowers it. The "
    "second is the posterior sd, darker where less is known. Dots mark the data, unless there are "
    "too many, and grey areas lie too far from any."
)


class Caption(NamedTuple):
    heading: str
    text: str


EFFECTS = {
    "curves": Caption(
        "Fitted curves",
        f"Dots are observations. Each line is a typical plant's curve, with a {CREDIBLE} band. "
        "The band is for the curve, so most single observations may lie outside it.",
    ),
    "smooths": Caption(
        "Smooth effects",
        f"What each term adds to its predictor, with a {CREDIBLE} band. Read the shape, as the "
        "height depends on the other terms. Ticks along the bottom show where the data lie.",
    ),
    "surfaces": Caption("Surfaces", f"The joint effect of two covariates. {MAPS}"),
    "field": Caption(
        "Fields",
        f"The spatial pattern that the other terms leave unexplained. {MAPS} A field in one "
        "coordinate is a curve with a band.",
    ),
    "random": Caption(
        "Random effects",
        f"The effect of each group, region or node of a field, with its {CREDIBLE} interval, in "
        "order of size. Those whose intervals miss zero stand out from the rest.",
    ),
    "coefficients": Caption(
        "Coefficients",
        "Each coefficient's posterior, on the scale of its predictor. An effect whose interval "
        "misses zero has a clear sign. Where the prior is drawn, a flat one beside a peaked "
        "posterior means that the data decided the value.",
    ),
    "hyperparameters": Caption(
        "Hyperparameters",
        "The posterior of each spread, range or other setting of the model, with its prior. A "
        "posterior that follows the prior has learnt little from the data.",
    ),
    "predictor": Caption(
        "Linear predictor",
        f"Each row's predictor, on the link scale, with its {CREDIBLE} interval.",
    ),
    "fitted": Caption(
        "Fitted values",
        f"Each row's expected response, in its own units, with its {CREDIBLE} interval. The "
        "interval is for the mean, and new observations will scatter more widely.",
    ),
}
DIAGNOSTICS = {
    "observed": Caption(
        "Observed against predicted",
        "Points should scatter evenly about the diagonal. The fit has seen these rows, so it will "
        "predict new ones less well.",
    ),
    "pit": Caption(
        "Calibration",
        "Where each observation falls in the distribution predicted without it. The bars should be "
        "level, and mostly end in the grey band. A U means that predictions are too sure, a hump "
        "that they are too vague, and a slope that they are biased.",
    ),
    "qq": Caption(
        "Distribution of the residuals",
        "Whatever the family, these residuals are standard normal if the model is right, and the "
        "points then follow the line. Ends that bend out of the band, away from zero, mean heavier "
        "tails than the family has.",
    ),
    "boxplots": Caption(
        "Residuals by group",
        "Each box should roughly match the grey band, which holds the middle half of a standard "
        "normal. A shifted box is a missed effect. A wider or narrower one is a spread that "
        "differs between groups. Small groups vary much by chance.",
    ),
    "variogram": Caption(
        "Spatial correlation of the residuals",
        "How much residuals differ with the distance between them. The line should be level and "
        "mostly in the band. If it starts below the band and rises, neighbours are still alike, "
        "and the model needs a field or a finer one.",
    ),
    "autocorrelation": Caption(
        "Autocorrelation of the residuals",
        "The correlation of residuals some steps apart, in all (ACF) and beyond what shorter lags "
        "explain (PACF). What the autoregression leaves should mostly lie in the grey band.",
    ),
    "mesh": Caption(
        "Mesh",
        "The triangles on which the field is computed, with the data as dots. Near the data, edges "
        "should be well below the field's range. The coarse rim keeps the boundary away from them.",
    ),
    "traces": Caption(
        "Chains",
        "The sampler's draws, a colour for each chain, with the worst mixing first. Chains should "
        "overlap in one level band. Drift, or chains that stay apart, call for a longer run.",
    ),
}
SECTIONS = {"Effects": EFFECTS, "Diagnostics": DIAGNOSTICS}
