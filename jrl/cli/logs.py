"""The flags that give a command a data set."""

from typing import Any, NamedTuple, Self

from jrl.cli.flags import Flag
from jrl.cli.lists import assignments
from jrl.data import Dataset
from jrl.envs import Env
from jrl.training.task import make_task

DATA_FLAGS = {
    "data": Flag(None, "A data set's file, folder or Minari id, in place of an env or beside it."),
    "columns": Flag(None, "How to read it: obs=x,y action=valve time_limit=200", tuple[str, ...]),
    "eval_env": Flag(None, "The env that scores a run on --data alone."),
}
# In place of an env's name, where there are only data.
NO_ENV = ""


class Logged(NamedTuple):
    """What those flags said."""

    data: Dataset | None = None
    eval_env: str | None = None

    @classmethod
    def read(cls, given: dict[str, Any]) -> Self:
        if "data" not in given:
            for flag in given:
                raise ValueError(f"--{flag.replace('_', '-')} goes with --data.")
            return cls()
        columns = given.get("columns", {})
        if not isinstance(columns, dict):
            typed = assignments(columns).items()
            columns = {k: x.split(",") if "," in x else x for k, x in typed}
        return cls(Dataset.load(given["data"], **columns), given.get("eval_env"))

    def sources(self, named: list[str]) -> list[str]:
        """Return the envs of the command, given those that it has `named`."""
        if named and self.eval_env:
            raise ValueError(f"There are two envs, {named[0]} and --eval-env. Give one.")
        return named if named or self.data is None else [self.eval_env or NO_ENV]

    def task(self, algorithms: list[Any], env: Env, source: str) -> Env:
        """Return `env` with the data."""
        if self.data is None or source == NO_ENV:
            return env
        if self.eval_env:
            return make_task(algorithms, self.data, eval_env=env)
        return make_task(algorithms, env, data=self.data)
