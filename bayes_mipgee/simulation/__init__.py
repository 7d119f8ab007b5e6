"""Simulated studies whose truth is known. `bm.simulate` runs many of them."""

from bayes_mipgee.simulation.amputation import ampute
from bayes_mipgee.simulation.binary import correlated_binary
from bayes_mipgee.simulation.designs import (
    cohort_study,
    collinear_study,
    missed_visits_study,
    selection_study,
)
from bayes_mipgee.simulation.kinetics import interaction_trial
from bayes_mipgee.simulation.knee import knee_cohort, knee_study
from bayes_mipgee.simulation.planned import planned_study
from bayes_mipgee.simulation.tables import Simulated

__all__ = [
    "Simulated",
    "ampute",
    "cohort_study",
    "collinear_study",
    "correlated_binary",
    "interaction_trial",
    "knee_cohort",
    "knee_study",
    "missed_visits_study",
    "planned_study",
    "selection_study",
]
