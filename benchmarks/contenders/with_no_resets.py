"""jrl's own training, in an env whose episodes end but never begin again."""

from benchmarks.contenders import with_jrl
from jrl.envs import lazy_reset


def prepare(name, workload):
    lazy_reset.reset_where = lambda done, reset, inputs, otherwise: otherwise
    return with_jrl.prepare(name, workload)
