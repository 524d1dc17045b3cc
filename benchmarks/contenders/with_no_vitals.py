"""jrl's own training with no vital signs. XLA drops what no tally reads."""

from benchmarks.contenders import with_jrl
from jrl.regimes.parts.tally import Tally
from jrl.training import stages

SIGNS = "grad_norm", "actor_outputs", "explained_variance", "nan_source"


def prepare(name, workload):
    create = Tally.create
    Tally.create = lambda names: create(each for each in names if not each.endswith(SIGNS))
    stages.vitals = lambda *_: {}
    return with_jrl.prepare(name, workload)
