"""Words and probabilities claim no more than the numbers bear."""

import numpy as np
import pandas as pd
import pytest

import shrinklab


@pytest.mark.parametrize("error", [-6e-13, 0, 6e-13])
def test_rounding_puts_a_pooled_fit_on_neither_side(error):
    counts = np.tile([9, 10, 11], 18)
    table = {"count": counts, "exposure": np.full(54, 10 * (1 + error))}
    result = shrinklab.compare(table, "poisson", mcmc=False, methods="ml", threshold=1)
    assert result.plug_in.at_boundary and result.judgements["ml"].sides_changed == 0
    assert (result.estimates["plugin_p_above"] == 0).all()
    assert (result.plug_in.prob_above(0.999) == 1).all() and (result.plug_in.prob_above(1.001) == 0).all()


def test_the_gap_is_not_called_small_when_intervals_are_far_wider():
    noise = np.random.default_rng(0).normal(size=2000)
    table = {"estimate": 0.99 * noise / noise.std(), "se": np.ones(2000)}
    result = shrinklab.compare(table, "normal", mcmc=False, methods="reml")
    judgement = result.judgements["reml"]
    assert judgement.largest_end_difference < 0.5 and judgement.largest_difference < 0.25
    assert judgement.median_width_ratio < 0.5 and "gap is small" not in result.answer.size


def test_npmle_says_that_its_certainty_is_not_earned():
    table = {"estimate": np.random.default_rng(0).normal(size=30), "se": np.ones(30)}
    fit = shrinklab.shrink(table, "normal", "npmle")
    assert fit.prob_above(0).round(9).isin([0, 1]).all() and "too sure" in " ".join(fit.notes)


def test_robbins_names_the_rows_that_it_zeroes():
    table = pd.DataFrame({"unit": list("abcde"), "count": [0, 1, 2, 5, 1], "exposure": 1})
    assert "2 rows ('c', 'd')" in shrinklab.shrink(table, "poisson", "robbins").notes[0].replace(" and", ",")
