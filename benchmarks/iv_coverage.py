"""Coverage of the IV intervals and size of the gap test, on simulations with known truth."""

import argparse

import numpy as np
import pandas as pd

import audit
from audit.effects.pattern import contrasts, period_count, topic_effects
from audit.stats.anderson_rubin import anderson_rubin
from audit.stats.estimate import Clusters, z_value
from audit.stats.iv import IVSystem, cross_products
from audit.stats.iv_diagnostics import joint_strength
from audit.stats.periods import period_of, period_starts
from benchmarks.parallel import markdown, run_all

STRENGTHS = {"strong": 2.5, "weak": 0.3, "useless": 0.0}


def one_run(strength, seed, rows=4000):
    world = audit.simulate(
        rows, instrument_strength=STRENGTHS[strength], words_per_text=2, seed=seed
    )
    days = world.data.date.dt.day_of_year.to_numpy(dtype=float)
    starts = period_starts(days, period_count(rows, 5))
    periods = np.eye(len(starts))[period_of(days, starts)]
    regressors, labels = world.shares @ contrasts(5), world.data.label.to_numpy(dtype=float)
    # Two models with the labels' pattern: the true chances, and hard labels drawn from them.
    drawn = np.random.default_rng([seed, 1]).random(rows) < world.probability
    outcomes = np.column_stack([labels, world.probability, drawn])
    sums = cross_products(
        np.ones((rows, 1)), periods, regressors, outcomes, Clusters.of(np.arange(rows))
    )
    system = IVSystem(sums, 1, len(starts), 4)
    effects, truth = topic_effects(system, slice(0, 1))[0], world.topic_effects

    design = np.column_stack([np.ones(rows), regressors])
    slopes, squares = np.linalg.lstsq(design, labels, rcond=None)[:2]
    covariance = (
        contrasts(5) @ np.linalg.inv(design.T @ design)[1:, 1:] @ contrasts(5).T * squares / rows
    )
    ols_error = np.abs(contrasts(5) @ slopes[1:] - truth)
    label, *models = system.outcomes.T
    soft, hard = (anderson_rubin(system, model - label).p_value < 0.05 for model in models)
    return {
        "instruments": strength,
        "joint F": joint_strength(system).f,
        "2SLS covers": np.mean(np.abs(effects.estimate - truth) < z_value(0.025) * effects.se),
        "robust set covers": np.mean(
            [value in each for value, each in zip(truth, effects.robust_sets, strict=True)]
        ),
        "OLS covers": np.mean(ols_error < z_value(0.025) * np.sqrt(np.diag(covariance))),
        "gap test rejects (probabilities)": soft,
        "gap test rejects (hard labels)": hard,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    seeds = range(1000, 1000 + parser.parse_args().runs)
    runs = pd.DataFrame(
        run_all("benchmarks.iv_coverage:one_run", [(s, seed) for s in STRENGTHS for seed in seeds])
    )
    print(markdown(runs.groupby("instruments", sort=False).mean().round(3).reset_index()))
