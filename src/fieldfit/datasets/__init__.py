"""Simulated data with a known truth, for examples and for testing a workflow."""

from fieldfit.datasets.logs import SimulatedLogs, simulate_logs
from fieldfit.datasets.tables import (
    field_response,
    simulate_counts,
    simulate_field,
    simulate_growth,
    simulate_sine,
    simulate_soil,
    simulate_trial,
    trial_response,
)

__all__ = [
    "SimulatedLogs",
    "field_response",
    "simulate_counts",
    "simulate_field",
    "simulate_growth",
    "simulate_logs",
    "simulate_sine",
    "simulate_soil",
    "simulate_trial",
    "trial_response",
]
