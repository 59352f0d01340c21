"""The studies of the score's threshold and of the other causes, on a few tables each."""

import numpy as np
import pandas as pd
import pytest

from shrinklab.analytic.base import NotApplicable
from shrinklab.comparison.fit import Fit
from shrinklab.models.settings import SamplingSettings
from shrinklab.report import page
from shrinklab.studies import information, rare_events, shape_and_size
from shrinklab.studies.causes import trials
from shrinklab.studies.manual.quotes import Rows
from shrinklab.studies.study import select


def run(study, kind, **cell):
    rows = study.experiments[kind].simulate(cell, np.random.default_rng(0))
    table = pd.DataFrame({"kind": kind} | cell | row for row in rows)
    with page.style():
        assert [plot.name for plot in study.figures(table)] == [kind]
    assert list(study.findings(table))
    return table


def value(table, method, measure):
    return select(table, method=method, measure=measure)["value"].item()


def test_a_low_score_diverges_and_a_high_one_does_not():
    table = run(information.STUDY, "fresh", family="normal", design="very unequal", designs=30)
    rows = select(table, measure="diverges")
    assert rows["tables"].sum() == 30 * information.TABLES_PER_DESIGN
    assert rows.query("band < 10")["value"].min() > 0.2 and not rows.query("band >= 30")["value"].any()
    assert (rows["mcse"] > 0).all()
    moments = select(table, method="moments", measure=information.OTHER_DIVERGES)
    assert moments.query("band >= 30")["value"].any()


def test_the_threshold_lies_above_every_band_that_diverges():
    table = pd.DataFrame(
        {"kind": "choosing", "measure": "diverges", "band": [10, 15, 20, 25], "value": [1, 0, 0.03, 0]}
    )
    assert information.chosen_threshold(table) == 25
    assert information.chosen_threshold(table.assign(band=70)) == np.inf


def test_a_trend_is_named_and_repaired():
    table = run(shape_and_size.STUDY, "trend", family="normal", correlation=0.8, units=50, replicates=1)
    assert value(table, "verdict", trials.NAMED) == value(table, "verdict", trials.BLAMES_MODEL) == 1
    assert (
        1
        < value(table, "adaptive", "squared error over oracle")
        < value(table, "exact", "squared error over oracle")
    )


def test_rare_events_bias_the_normal_approximation():
    table = run(
        rare_events.STUDY, "approximation", arms="arms 3 to 1", trials=30, control_events=0.5, replicates=8
    )
    assert value(table, "plug-in", "pooled bias") < -0.3


def test_a_refused_table_is_counted_and_not_redrawn():
    outcomes = iter([None, 1.0, 3.0])

    def trial(cell, rng):
        if (error := next(outcomes)) is None:
            raise NotApplicable("too few events")
        return {"ours": {"squared error": error}, "theirs": {"squared error": 4.0}}

    table = pd.DataFrame(trials.simulate(trial, ["theirs"], {"replicates": 3}, None))
    assert (table["failures"] == 1).all() and value(
        table, "ours", "squared error over theirs"
    ) == pytest.approx(0.5)


def test_only_a_verdict_that_would_agree_can_be_turned():
    outcomes = iter([(True, True), (True, False), (False, False), (False, False)])

    def trial(cell, rng):
        return {"verdict": dict(zip((trials.SPREAD_AGREES, trials.TURNED), next(outcomes), strict=True))}

    table = pd.DataFrame(trials.simulate(trial, [], {"replicates": 4}, None))
    assert Rows(table)(measure=trials.TURNED).count == "1 of 2"


def test_the_grid_for_the_bias_agrees_with_exact():
    data = rare_events.draw(rare_events.RAREST | {"trials": 100}, np.random.default_rng(0))[0]
    fit = Fit(data, "exact", SamplingSettings(likelihood="exact"))
    found = rare_events.pooled_medians(data.exact_data)["default hyperprior"]
    assert found == pytest.approx(fit.pooled["median"], abs=0.005)
