"""Seeded simulations with a known truth."""

import numpy as np
import pytest

from audit.stats.change_point import first_change
from audit.stats.completion import complete
from audit.stats.estimate import Estimate, Summary
from audit.stats.remainder import widened


def test_completed_labels_give_the_prediction_powered_mean_and_cover():
    rng, known, ones, covers, ratios = (
        np.random.default_rng(0),
        np.arange(2000) < 200,
        np.ones(2000),
        [],
        [],
    )
    for _ in range(600):
        chance = rng.beta(0.3, 0.3, (2000, 1))
        labels, scores = 1.0 * (rng.random(chance.shape) < chance), 0.1 + 0.6 * chance
        done = complete(labels, [scores], known, ones)
        mean = Estimate.ratio(done.labels, ones[:, None]).summary
        covers.append(mean.interval()[0] < 0.5 < mean.interval()[1])
        ratios.append(mean.se / (labels[known].std() / np.sqrt(200)))
    slope = np.polyfit(scores[known, 0], labels[known, 0], 1)[0]
    assert mean.value == pytest.approx(
        labels[known].mean() + slope * (scores.mean() - scores[known].mean())
    )
    assert 0.93 <= np.mean(covers) <= 0.97 and np.mean(ratios) < 0.7
    assert np.mean((done.labels - 0.5) ** 2 - done.noise) == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("remaining", [0, 0.5, -3])
def test_an_interval_covers_at_both_ends_of_the_remaining_bias(remaining):
    noise = np.random.default_rng(0).normal(size=20_000)
    for bias in (0, remaining):
        low, high = widened(
            Summary(noise - bias, np.ones_like(noise)), np.full_like(noise, remaining)
        )
        assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.006)


def test_a_change_is_placed_and_false_alarms_are_rare_over_the_whole_span():
    rng, weights, noise = np.random.default_rng(0), np.full((20, 30), 100.0), np.ones(30)

    def search(shift):
        means = rng.normal(0, 0.1, weights.shape) + shift
        return first_change(means * weights, weights, noise, np.zeros(30), 0.05)

    assert np.mean([search(0) is not None for _ in range(400)]) <= 0.05
    later = np.outer(np.arange(20) >= 13, np.arange(30) == 4) * 0.4
    assert np.mean([abs(search(later).period - 13) <= 1 for _ in range(100)]) >= 0.9
