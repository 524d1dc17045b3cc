"""Faults of the learning, as the history and the networks reveal them."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jrl.core.programs import shelved
from jrl.diagnosis.case import LAST, Case
from jrl.diagnosis.finding import Finding
from jrl.networks.activity import dormant
from jrl.regimes.parts.blame import Culprit, culprit_in
from jrl.regimes.rollout import EXPLAINED
from jrl.spaces import Box
from jrl.spaces.definitions import counts, parts
from jrl.training.vitals import appraised
from jrl.updates import Learner

# Their rate is not the size of a weight's step, as Adam's and its kin's is.
_UNSCALED = optax.sgd, optax.adadelta, optax.adagrad, optax.adafactor


def diverged(case: Case) -> Iterator[Finding]:
    culprit = culprit_in(case.history)
    if not case.diverged:
        return
    step = int(case.history["step"][case.history["diverged"].argmax()])
    evidence = f"It was there by step {step:,}."
    if culprit in (Culprit.OBSERVATION, Culprit.REWARD):
        evidence += " Until then, every action and every gradient was finite."
        advice = (
            "look in the env's reset and step for a division by zero, the log or root of a "
            "negative number, or a state that grows without bound."
        )
    else:
        evidence += " Until then, the env's observations and rewards were finite." * bool(culprit)
        advice = "a lower learning rate, max_grad_norm=1, or smaller observations and rewards."
    where = f", first in {culprit!s}" if culprit else ""
    yield Finding("diverged", f"The run met NaN or infinity{where}.", evidence, advice)


def ended_early(case: Case) -> Iterator[Finding]:
    if case.hardly_trained:
        yield Finding(
            "ended_early",
            "The run ended before it could learn.",
            f"It took {case.steps:,} steps, and the first {case.algo.regime().warmup:,} of a run "
            "only fill replay.",
            "more steps, or a lower learning_starts.",
        )


def learning_rate(case: Case) -> Iterator[Finding]:
    rates, kl = case.rates, case.curve("approx_kl")
    is_adaptive = rates and case.algo.optimizer not in _UNSCALED
    name, rate = max(rates.items(), key=lambda x: x[1], default=("", 0.0))
    if is_adaptive and (rate >= 0.05 or (rate >= 0.02 and (case.weak or case.diverged))):
        evidence = (
            f"With {name}={rate:.3g}, one update moves a weight by a large share of its size."
        )
    elif kl.size and (np.median(kl) > 0.2 or (kl.max() > 0.5 and case.weak)):
        evidence = f"The policy moved by an approx_kl of up to {kl.max():.3g}, where 0.01 is usual."
    elif case.weak and (size := _weight_size(case.get_run().state)) > 5:
        evidence = f"A layer's weights have grown to a typical size of {size:.3g}, from below 1."
    else:
        name, rate = min(rates.items(), key=lambda x: x[1], default=("", 0.0))
        if is_adaptive and rate < 3e-5 and case.weak:
            evidence = f"With {name}={rate:.3g}, the weights hardly move. {case.standing}"
            summary = "The learning rate is far too low."
            yield Finding("learning_rate_too_low", summary, evidence, f"{name}=1e-3.")
        return
    advice = f"{name}={min(rate / 10, 1e-3):.2g}." if rates else "a tenth of the optimizer's rate."
    yield Finding("learning_rate_too_high", "The learning rate is far too high.", evidence, advice)


def collapsed_entropy(case: Case) -> Iterator[Finding]:
    entropy = case.last("entropy")
    if np.isnan(entropy):
        return
    spec = case.chance.spec
    agents, spaces = sum(spec.groups.values()) or 1, parts(spec.action)
    # A choice with a twentieth of its highest entropy, and a number with a deviation of 0.05.
    least = sum(
        -1.6 * x.width if isinstance(x, Box) else 0.05 * np.log(counts(x)).sum() for x in spaces
    )
    if entropy < least / agents and case.weak:
        fields = "temperature", "target_entropy", "entropy_end", "choice_end"
        higher = " and ".join(x for x in fields if hasattr(case.algo, x))
        advice = f"a higher {higher}" if higher else "more exploration"
        if hasattr(case.algo, "ent_coef"):
            advice = f"ent_coef={max(0.01, 5 * float(case.algo.ent_coef)):.2g}"
        yield Finding(
            "collapsed_entropy",
            "The policy's entropy collapsed before it was good, so it no longer explores.",
            f"The entropy ends at {entropy:.2g}. {case.standing}",
            f"{advice}, or a lower learning rate.",
        )


def no_exploration(case: Case) -> Iterator[Finding]:
    algo = case.algo
    for name, usual in ("exploration_initial_eps", 1), ("exploration_noise", 0.2):
        others = getattr(algo, "noisy", False) or getattr(algo, "exploration_final_eps", 0) > 0.01
        if getattr(algo, name, 1) <= 0.01 and not others and case.weak:
            evidence = f"{name} is {float(getattr(algo, name)):.2g}. {case.standing}"
            yield Finding("no_exploration", "Nothing explores.", evidence, f"{name}={usual}.")


def saturated_actions(case: Case) -> Iterator[Finding]:
    # Full force may be what is best, so this is a fault only in a poor policy.
    if (share := case.last("saturated_actions")) > 0.8 and case.weak:
        fixes = {"logit_penalty": "logit_penalty=0.1, ", "ent_coef": "ent_coef=0, "}
        advice = "".join(x for name, x in fixes.items() if hasattr(case.algo, name))
        yield Finding(
            "saturated_actions",
            "The actions are saturated: stuck at their bounds, where no gradient moves them.",
            f"{share:.0%} of the greedy actions are at a bound. {case.standing}",
            f"{advice}a lower learning rate, or normalize_observations=True.",
        )


def dormant_units(case: Case) -> Iterator[Finding]:
    # An evaluation sees few kinds of state, so the history's share is only a reason to look.
    if case.last("dormant_units") < 0.2 or case.diverged:
        return
    run = case.get_run()
    obs = case.chance.observations(512)
    if (own := getattr(run.collector, "obs", None)) is not None:
        obs = jax.tree.map(lambda *x: np.concatenate(x), obs, own)
    share = float(_most_dormant(run.algo, run.state, obs))
    if share > 0.97 or (share > 0.8 and case.weak):
        yield Finding(
            "dormant_units",
            "Most units of a layer are dead.",
            f"{share:.0%} of them are dormant in all of 512 states of random play.",
            "a lower learning rate, or an MLPEncoderConfig with hidden_layer_use_layernorm=True or "
            'hidden_layer_activation="leaky_relu".',
        )


def overestimated_values(case: Case) -> Iterator[Finding]:
    gaps, algo = case.curve("value_gap")[-LAST:], case.algo
    # These values are meant to hold more than the env's rewards, or are of a policy that samples.
    are_of_another = algo.addons or algo.shaping_steps or EXPLAINED in case.history
    if not gaps.size or case.diverged or case.hardly_trained or are_of_another:
        return
    value, gap = case.curve("predicted_value")[-1], gaps[-1]
    rewards, gamma = np.abs(case.chance.rewards.sum(axis=1)), min(float(algo.gamma), 0.999)
    horizon = min(1 / (1 - gamma), case.last("eval_length"))
    bonus = np.nan_to_num(case.last("temperature") * max(case.last("entropy"), 0) * horizon)
    bonus *= case.chance.rewards.shape[1]
    scale = max(abs(value - gap), rewards.mean() * horizon / 4, rewards.max(), 2 * bonus)
    if scale > 0 and gap > scale and gaps.min() > scale / 2:
        steady = {"double": "double=True", "twin": "twin=True"}
        fixes = [x for k, x in steady.items() if not getattr(algo, k, True)]
        fixes += ["a lower tau"] * hasattr(algo, "tau") + ["a lower gamma"]
        yield Finding(
            "overestimated_values",
            "The values are overestimated.",
            f"At an episode's start the network predicts {value:.3g}, and the discounted return "
            f"is then {value - gap:.3g}.",
            f"{', '.join(fixes)}, or an encoder with hidden_layer_use_layernorm=True.",
        )


def unlearned(case: Case) -> Iterator[Finding]:
    returns = case.curve("eval_return")
    if len(returns) < 2 * LAST or not case.weak:
        return
    best, chance = np.minimum(returns[1:], returns[:-1]).max(), case.chance.returns
    gain = best - chance.mean()
    if gain > 3 * chance.std() and returns[-2:].max() - chance.mean() < 0.25 * gain:
        yield Finding(
            "unlearned",
            "The policy was good, and then got worse.",
            f"The return reached {returns.max():.3g}. {case.standing}",
            "linear_lr_decay=True, a lower learning rate, or a sweep with keep_best=True.",
        )


def no_progress(case: Case) -> Iterator[Finding]:
    """What is left to say of a run with no other finding."""
    if case.stalled:
        yield Finding(
            "no_progress",
            "The policy is no better than random play, for no cause that was found.",
            f"{case.standing} The run took {case.steps:,} steps.",
            "ten times the steps, and check that actions reach the env and change its rewards.",
        )


def _weight_size(state: Any) -> float:
    """Return the largest root mean square of a layer's weights."""
    nodes = jax.tree.leaves(state, is_leaf=lambda x: isinstance(x, Learner))
    params = jax.tree.leaves_with_path([x.params for x in nodes if isinstance(x, Learner)])
    kernels = (np.asarray(x, float) for path, x in params if "kernel" in str(path[-1]))
    return max((float(np.sqrt(np.mean(x**2))) for x in kernels), default=0.0)


@shelved
def _most_dormant(algo: Any, state: Any, obs: Any) -> Any:
    """Return the highest share of dormant units in any one layer."""
    appraisal = appraised(algo, state, obs)
    layers = dormant(appraisal and appraisal.activity)
    return jnp.stack([jnp.float32(0), *(x.mean(axis=-1).max() for x in layers)]).max()
