"""Faults of the task: what the env shows and pays, as random play and the history reveal it."""

from collections.abc import Iterator

import numpy as np

from jrl.diagnosis.case import Case
from jrl.diagnosis.finding import Finding
from jrl.spaces.readings import holds_pixels

# Networks begin with weights that suit inputs and outputs of about 1.
LARGE, TINY = 50.0, 2e-3


def unscaled_observations(case: Case) -> Iterator[Finding]:
    if case.algo.normalize_observations or case.chance.spec.standardized:
        return
    features = [each for each in case.chance.features if not holds_pixels(each.space)]
    if not features:
        return
    largest, widest = max(features, key=lambda x: x.size), max(x.spread for x in features)
    if largest.size > LARGE:
        evidence = f"In random play, {largest.name} has a typical size of {largest.size:,.0f}"
    elif 0 < widest < TINY:
        evidence = f"In random play, no entry has a deviation above {widest:.2g}"
    else:
        return
    yield Finding(
        "unscaled_observations",
        "The observations are not scaled.",
        f"{evidence}, and networks learn from inputs of about 1.",
        "normalize_observations=True, or rescale with jrl.wrappers.map_observation.",
    )


def observations_out_of_bounds(case: Case) -> Iterator[Finding]:
    worst = max(case.chance.features, key=lambda x: x.excess, default=None)
    # Some of gymnax's envs declare their bounds loosely, and are learned all the same.
    if case.chance.stock or worst is None:
        return
    if worst.excess > 0.2 or (worst.excess > 0.02 and case.weak):
        yield Finding(
            "observations_out_of_bounds",
            "The observations leave their declared bounds.",
            f"In random play, {worst.name} ranges over {_span(worst.seen)}, but the observation "
            f"space declares {_span(worst.declared)}.",
            "correct the env's observations or its observation_space. If the values are right, "
            "normalize_observations=True.",
        )


def constant_observations(case: Case) -> Iterator[Finding]:
    if not case.chance.observations_vary and case.stalled:
        yield Finding(
            "constant_observations",
            "The observation never changes.",
            f"It was the same in {case.chance.real.sum():,} steps of random play. {case.standing}",
            "check that the env computes it from its new state.",
        )


def unscaled_rewards(case: Case) -> Iterator[Finding]:
    algo, rewards = case.algo, case.chance.rewards
    is_scaled = any(getattr(algo, x, False) for x in ("normalize_rewards", "normalize_values"))
    if is_scaled or algo._takes_any_units:
        return
    sizes = np.abs(rewards[np.isfinite(rewards)])
    typical, top = np.sqrt(np.mean(sizes**2)) if sizes.size else 0, sizes.max(initial=0)
    # Random play may never meet the rewards that training does.
    per_step = np.abs(case.history["eval_return"] / case.history.get("eval_length", np.nan))
    earned = per_step[np.isfinite(per_step)].max(initial=0) / rewards.shape[1]
    if (size := max(typical, earned)) > LARGE * (1 if case.weak or typical > LARGE else 20):
        summary, evidence = "The rewards are huge.", f"A step's has a typical size of {size:,.0f}"
    elif 0 < (size := max(top, earned)) < TINY:
        summary, evidence = "The rewards are tiny.", f"The largest that was seen is {size:.2g}"
    else:
        return
    setting = "normalize_rewards=True, or " * hasattr(algo, "normalize_rewards")
    yield Finding(
        "unscaled_rewards",
        summary,
        f"{evidence}, and values are learned best from rewards of about 1.",
        f"{setting}jrl.wrappers.map_reward(env, lambda r: r * {10 ** -round(np.log10(size)):g}).",
    )


def no_reward(case: Case) -> Iterator[Finding]:
    returns = np.concatenate([case.curve("train_return"), case.curve("eval_return")])
    usual = np.median(case.chance.returns)
    if returns.size and case.is_judged and np.allclose(returns, usual, rtol=1e-4, atol=1e-12):
        explore = {"exploration_fraction", "ent_coef", "exploration_noise", "temperature"}
        higher = "".join(f"a higher {k}, " for k in sorted(explore) if hasattr(case.algo, k))
        yield Finding(
            "no_reward",
            "No reward was ever seen that tells one action from another.",
            f"Training and evaluation returned {usual + 0.0:.4g} throughout {case.steps:,} steps, "
            "as random play does.",
            f"check that the env can pay. Then explore more, with {higher}"
            "addons=[jrl.addons.RND()], or a shaped reward and shaping_steps.",
        )


def needs_memory(case: Case) -> Iterator[Finding]:
    # A team's agents often see only a part, and do well on it.
    if case.algo.recurrent or (case.chance.spec.team and not case.weak):
        return
    if hidden := case.chance.hidden:
        field = "encoder" if hasattr(case.algo, "encoder") else "actor_encoder"
        memory = f"{field}=jrl.networks.RecurrentEncoderConfig(), or " * case.algo.takes_memory
        yield Finding(
            "needs_memory",
            "The task needs memory, and the policy has none.",
            f"In random play, the observation and the action explain {hidden.by_present:.0%} of "
            f"the variance of {hidden.what}, and with the steps before {hidden.with_past:.0%}.",
            f"{memory}jrl.wrappers.stack_frames(env, 4), or show the hidden state.",
        )


def short_horizon(case: Case) -> Iterator[Finding]:
    gamma, length = float(case.algo.gamma), np.median(case.chance.real.sum(axis=1))
    if gamma < 0.8 and gamma ** (length - 1) < 0.01 and case.weak:
        yield Finding(
            "short_horizon",
            "The discount hides most of an episode.",
            f"With gamma={gamma:.3g} the policy looks about {1 / (1 - gamma):.2g} steps ahead, "
            f"and an episode has {length:.0f}. {case.standing}",
            "gamma=0.99.",
        )


def _span(ends: tuple[float, float]) -> str:
    return "{:.3g}..{:.3g}".format(*ends)
