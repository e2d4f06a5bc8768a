"""The spatial benchmark's cases, with R-INLA's recorded times."""

from dataclasses import dataclass, field

import pandas as pd
from cases import REFERENCE

import fieldfit as ff


@dataclass(frozen=True)
class Case:
    folder: str
    family: str
    response: str
    covariates: str
    range_median: float
    sd_limit: float  # exceeded with the probability 0.05
    inla: float  # CPU seconds, at the reference yardstick
    target: float
    offset: list[str] = field(default_factory=list)

    @property
    def simulated(self):
        return self.folder.startswith("sim")

    @property
    def name(self):
        return f"{self.folder} {self.family}" if self.simulated else self.folder

    def data(self):
        return pd.read_csv(next((REFERENCE / self.folder).glob("data.csv*")))

    def mesh(self):
        parts = (REFERENCE / self.folder / f"{part}.csv" for part in ("vertices", "triangles"))
        return ff.Mesh(*(pd.read_csv(part).to_numpy() for part in parts))

    def model(self, mesh=None):
        linear, sd = self.covariates.split(), f"pc_sd({self.sd_limit}, 0.05)"
        terms = [*linear, *self.offset, "matern(sx, sy, mesh=mesh, name='field')"]
        priors = dict.fromkeys(["Intercept", *linear], "normal(0, 31.6228)")
        priors |= {"field.range": f"pc_range({self.range_median}, 0.5)", "field.sd": sd}
        priors |= {"sigma": sd} if self.family == "gaussian" else {}
        formula = f"{self.response} ~ {' + '.join(terms)}"
        context = {"mesh": mesh or self.mesh()}
        return ff.Model(formula, family=self.family, priors=priors, context=context)


CASES = [
    Case("meuse", "gaussian", "cadmium", "elev dist om", 0.5, 5, 2.1, 0.21),
    Case("rongelap", "poisson", "count", "", 0.3, 2, 5.4, 0.54, ["offset(log(time))"]),
    Case("gambia", "binomial", "pos", "age_years netuse treated green phc", 25, 2, 6.4, 0.64),
    Case("sim_10k", "gaussian", "y_gaussian", "x1 x2", 0.1, 2, 5.0, 0.50),
    Case("sim_10k", "poisson", "y_poisson", "x1 x2", 0.1, 2, 8.2, 0.82),
    Case("sim_100k", "gaussian", "y_gaussian", "x1 x2", 0.1, 2, 67, 6.7),
    Case("sim_100k", "poisson", "y_poisson", "x1 x2", 0.1, 2, 98, 15),
]
