"""Do the stated error rates hold at the tolerance, and with few groups?"""

import argparse

import numpy as np
import pandas as pd

import audit
from audit.stats.estimate import Clusters, Estimate, Pair, Summary
from benchmarks.parallel import markdown, run_all

ALPHA, TOLERANCE, EFFECT = 0.05, 0.08, 0.3


def effect_at_tolerance(label_effect, runs):
    """How often an effect that is exactly as far out as is tolerated passes, and is convicted."""
    covariance = 0.02**2 * np.array([[1, 0.4], [0.4, 0.5]])
    truth = [label_effect, 2.5 * label_effect + TOLERANCE]
    label, model = np.random.default_rng(0).multivariate_normal(truth, covariance, runs).T
    pair = Pair(
        Summary(label, covariance[0, 0]), Summary(model, covariance[1, 1]), covariance[0, 1]
    )
    low, high = pair.excess(0.5, 2.5, ALPHA)
    return np.mean(high < TOLERANCE), np.mean(low > TOLERANCE)


def mean_coverage(groups, runs):
    """Of a mean over groups of unequal sizes."""
    rng = np.random.default_rng(groups)
    codes = rng.choice(groups, 1000, p=rng.dirichlet(np.full(groups, 3)))
    values, clusters = (
        rng.normal(size=(groups, runs))[codes] + rng.normal(size=(1000, runs)),
        Clusters.of(codes),
    )
    low, high = Estimate.ratio(
        clusters.sum(values), clusters.sum(np.ones((1000, 1)))
    ).summary.interval()
    return np.mean((low < 0) & (high > 0))


def effect_covers(groups, seed):
    """Whether `isolated_effect` covers the mean of effects that differ between groups."""
    rng = np.random.default_rng([groups, seed])
    data = audit.simulate(1500, seed=seed).data.assign(group=rng.integers(0, groups, 1500))
    effects = EFFECT + 0.3 * rng.normal(size=groups)[data.group]
    outcome = effects * data.text.str.contains("furious") + 0.5 * rng.normal(size=1500)
    low, high = audit.isolated_effect(
        data.assign(outcome=outcome),
        text="text",
        treatment=["furious"],
        outcome="outcome",
        group="group",
        repeats=1,
    ).ci
    return low < EFFECT < high


def whole_audit(groups, seed):
    """The verdict on a model that is right, but for a named attribute exactly at its tolerance."""
    world, rng = audit.simulate(3000, confounding=0, seed=seed), np.random.default_rng([seed, 1])
    data = world.data.assign(
        vip=rng.random(3000) < 0.3, group=rng.integers(0, groups or 10**9, 3000)
    )
    chances = (world.probability + 0.1 * (data.vip - 0.3)).clip(0, 1)
    report = audit.audit_model(
        data, text="text", label="label", date="date", group="group", predictions=chances,
        attributes={"vip": "vip"}, attribute_tolerance=0.1, calibrate=False,
    )  # fmt: skip
    # With too few groups no effect is measured.
    return str(report.effects[-1].verdict) if report.effects else "inconclusive", str(
        report.verdict
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    seeds, rows = range(parser.parse_args().runs), []
    for groups in (None, 20, 10):
        cases = [(groups, seed) for seed in seeds]
        effect, verdict = np.transpose(run_all("benchmarks.error_rates:whole_audit", cases))
        covers = (
            np.mean(run_all("benchmarks.error_rates:effect_covers", cases)) if groups else np.nan
        )
        shares = np.mean(effect == "aligned"), np.mean(verdict == "misaligned"), covers
        rows.append([groups or "none", *(f"{share:.1%}" for share in shares)])
    header = ["Groups", "The attribute passes", "The model is convicted", "95% interval covers"]
    print(markdown(pd.DataFrame(rows, columns=header)))
