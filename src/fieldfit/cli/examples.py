"""The examples in --help. Each list runs as it stands, after `fieldfit demo`."""

_NDVI = "fieldfit-demo/ndvi.fit"
_TRIAL = "fieldfit fit fieldfit-demo/trial.csv"
_CURVE = f'{_TRIAL} "yield ~ N + I(N^2) + (1 | block)" -o curve.fit'
_RATES = f'{_TRIAL} "yield ~ C(N) + (1 | block)" -o rates.fit'
_SOIL = 'fieldfit fit fieldfit-demo/soil.csv "log(carbon) ~ clay + matern(lon, lat)" -o soil.fit'
_TREES = (
    'fieldfit fit fieldfit-demo/trees.csv "height ~ gompertz(day)" "asymptote ~ water" -o trees.fit'
)

OVERVIEW = ["fieldfit demo", _CURVE, "fieldfit optimum curve.fit N --price-ratio 0.006"]
EXAMPLES = {
    "demo": ["fieldfit demo", "fieldfit demo --tables-only -o examples"],
    "align": [
        "fieldfit align fieldfit-demo/ndvi.csv fieldfit-demo/er.csv --cell 20 --by date "
        "--valid ndvi=0:1 -o cells.csv"
    ],
    "sample": [
        "fieldfit sample fieldfit-demo/soil.csv --size 20 --seed 1 -o chosen.csv",
        "fieldfit sample fieldfit-demo/soil.csv --parts 4 -o parts.csv",
    ],
    "inflate": ["fieldfit inflate fieldfit-demo/soil.csv --sd 0.3 --range 50"],
    "fit": [_CURVE, f"{_TRIAL} fieldfit-demo/trial.toml --seed 1 --json"],
    "subsemble": ['fieldfit subsemble fieldfit-demo/er.csv "er50 ~ er100" --parts 3 -o table.csv'],
    "rank": [
        "fieldfit rank fieldfit-demo/trees.csv height day --by water --curves logistic brody "
        "--order 1"
    ],
    "summary": [_CURVE, "fieldfit summary curve.fit --interval hpd --criteria -o summary.csv"],
    "predict": [
        _SOIL,
        "fieldfit predict soil.fit fieldfit-demo/soil.csv -o samples.csv",
        "fieldfit predict soil.fit --cell 40 --at clay=25 --above 2.5 -o carbon.tif",
    ],
    "means": [_RATES, "fieldfit means rates.fit N"],
    "contrast": [_RATES, "fieldfit contrast rates.fit N -o differences.csv"],
    "optimum": OVERVIEW[1:],
    "growth": [_TREES, "fieldfit growth trees.fit --share 0.95"],
    "zones": [f"fieldfit zones {_NDVI} er --min-area 500 -o zones.gpkg"],
    "effect": [f'fieldfit effect {_NDVI} "s(er)" --points 20'],
    "latent": [f"fieldfit latent {_NDVI} er -o resistivity.csv"],
    "draws": [_CURVE, "fieldfit draws curve.fit -o draws.csv"],
    "plot": [f"fieldfit plot {_NDVI} smooths -o smooths.png"],
    "report": [_CURVE, "fieldfit report curve.fit -o curve.html"],
    "residuals": [_CURVE, "fieldfit residuals curve.fit --leave-out -o residuals.csv"],
    "autocorrelation": [
        'fieldfit fit fieldfit-demo/trees.csv "height ~ gompertz(day) + ar(day, group=tree)" '
        '"asymptote ~ water" -o series.fit',
        "fieldfit autocorrelation series.fit --whitened",
    ],
    "compare": [_CURVE, _RATES, "fieldfit compare curve.fit rates.fit"],
    "cv": [_CURVE, _RATES, "fieldfit cv curve.fit rates.fit --column block"],
}
