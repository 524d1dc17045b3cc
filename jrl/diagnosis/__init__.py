"""Why a run fails: its history, its networks and random play on its env, read as findings."""

from jrl.diagnosis.diagnosing import Diagnosis, diagnose
from jrl.diagnosis.finding import Finding

__all__ = ["Diagnosis", "Finding", "diagnose"]
