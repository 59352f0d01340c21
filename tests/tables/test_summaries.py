"""Summary rows are found, and ordinary rows are not. For the rates: ``python tests/tables/test_summaries.py``."""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from shrinklab.analytic import Normal, fit
from shrinklab.analytic.base import InputError
from shrinklab.tables.table import TableOptions, load_groups, load_table


def clean_table(kind, size, rng):
    """A family and a table without any summary, rounded as exports are."""
    sizes = np.ceil(rng.lognormal(np.log(rng.choice([5, 30, 300])), rng.choice([0.3, 1]), size))
    if rng.random() < 0.3:
        sizes = 10 * np.ceil(sizes / 10)
    if kind.startswith("dominant"):
        at = rng.integers(size)
        sizes[at] = np.ceil((sizes.sum() - sizes[at]) * rng.lognormal(0, 0.4))
    rates, whole = rng.beta(4, rng.choice([8, 80]), size), sizes.astype(int)
    se = 0.03 + 2 / np.sqrt(sizes + 4)
    estimate = rng.normal(-0.2, np.hypot(se, rng.choice([0, 0.2])))
    ratios = np.exp(estimate[:, None] + 1.96 * se[:, None] * [0, -1, 1]).round(2).clip([0.02, 0.01, 0.03])
    arms = {"ai": rng.binomial(whole, rates), "n1i": whole, "ci": rng.binomial(whole, rates), "n2i": whole}
    family, columns = {
        "binomial": ("binomial", {"successes": arms["ai"], "trials": whole}),
        "counts": ("poisson", {"count": rng.poisson(sizes * rates)}),
        "rates": ("poisson", {"count": rng.poisson(sizes * rates), "exposure": sizes}),
        "arms": ("normal", arms),
        "estimates": ("normal", {"estimate": estimate.round(2), "se": se.round(2)}),
        "ratios": ("normal", dict(zip(["OR", "lower", "upper"], ratios.T, strict=True))),
        "ridge": ("ridge", {"y": sizes, "a": arms["ai"], "b": arms["ci"]}),
    }[kind.split()[-1]]
    return family, pd.DataFrame({"unit": [f"u{at}" for at in range(size)]} | columns)


KINDS = ["binomial", "counts", "rates", "arms", "estimates", "ratios", "ridge"]
KINDS += ["dominant arms", "dominant estimates", "dominant ratios"]


def alarms(family, table):
    try:
        load_table(table, family)
    except InputError as error:
        return "--totals" in str(error)
    return False


def false_alarm_rate(kind, size, count):
    rng = np.random.default_rng([KINDS.index(kind), size])
    return np.mean([alarms(*clean_table(kind, size, rng)) for _ in range(count)])


def kept(table, family="normal", **options):
    assert alarms(family, table) or options
    return load_table(table, family, TableOptions(totals="drop", **options)).labels.tolist()


def studies(seed, size=6):
    rng = np.random.default_rng(seed)
    se = rng.uniform(0.1, 0.5, size)
    return pd.DataFrame(
        {"unit": [f"s{seed}-{at}" for at in range(size)], "yi": rng.normal(-0.3, se + 0.25), "sei": se}
    )


def pool(table, method, label):
    """By the library's own fit, which the search does not use."""
    tau = 0 if method == "common" else fit(Normal(table["yi"], table["sei"]), method).hyper["tau"]
    weights = 1 / (table["sei"] ** 2 + tau**2)
    return pd.DataFrame(
        {"unit": [label], "yi": np.average(table["yi"], weights=weights), "sei": weights.sum() ** -0.5}
    )


def as_ratios(table):
    ends = {
        name: np.exp(table["yi"] + z * table["sei"])
        for name, z in [("RR", 0), ("lower", -1.96), ("upper", 1.96)]
    }
    return table[["unit"]].assign(**ends).round(2)


@pytest.mark.parametrize("kind", KINDS)
def test_false_alarms_are_rare(kind):
    limit = 0.03 if kind.startswith("dominant") else 0.015  # a dominant trial can equal the others' pool
    assert np.mean([false_alarm_rate(kind, size, 50) for size in (3, 5, 10, 50)]) <= limit


@pytest.mark.parametrize("export", [lambda table: table.round(3), as_ratios], ids=["logs", "ratios"])
@pytest.mark.parametrize("methods", [["common"], ["moments"], ["reml"], ["common", "reml"]], ids=str)
@pytest.mark.parametrize("place", [0, 3, 6])
def test_a_pool_is_found_anywhere_under_any_label(export, methods, place):
    table = studies(1)
    rows = [table[:place], *(pool(table, method, "Relapse") for method in methods), table[place:]]
    exported = export(pd.concat(rows))
    try:
        labels = kept(exported)
    except InputError as doubt:  # two decimals may not settle it
        assert export is as_ratios
        labels = kept(exported, exclude=re.findall("--exclude '(.*?)'", str(doubt)))
    assert labels == table["unit"].tolist()


@pytest.mark.parametrize("method", ["common", "moments", "ml"])
@pytest.mark.parametrize("seed", range(5))
def test_subgroups_of_a_forest_plot(method, seed):
    parts = [studies(seed, 4), studies(seed + 10, 1), studies(seed + 20, 5)]
    label = "Subtotal  (I-squared = 41.2%, p = 0.165)"
    rows = [
        each for part in parts for each in (part, pool(part, method if len(part) > 1 else "common", label))
    ]
    table = pd.concat([*rows, pool(pd.concat(parts), method, "D+L pooled RR")])
    assert kept(as_ratios(table)) == pd.concat(parts)["unit"].tolist()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", ["Hartung-Knapp", "Paule-Mandel"])
def test_other_ways_to_pool(method, seed):
    table = studies(seed, 8).assign(unit=list("ABCDEFGH"))

    def q(between):
        weights = 1 / (table["sei"] ** 2 + between)
        mean = np.average(table["yi"], weights=weights)
        return weights @ (table["yi"] - mean) ** 2 / 7, mean, weights.sum() ** -0.5

    if method == "Paule-Mandel":
        _, mean, se = q(optimize.brentq(lambda between: q(between)[0] - 1, 0, 9) if q(0)[0] > 1 else 0)
    else:
        scale, mean, se = q(fit(Normal(table["yi"], table["sei"]), "moments").hyper["tau"] ** 2)
        se *= np.sqrt(scale) * stats.t.ppf(0.975, 7) / 1.96
    table.loc[8] = ["Relapse", mean, se]
    with pytest.raises(InputError, match=r"Relapse.*--totals"):
        load_table(as_ratios(table), "normal")


def test_weights_give_away_a_mantel_haenszel_pool():
    table = studies(2).assign(weight=[21.5, 9.1, 30.2, 14.4, 11.8, 13.1])
    near = pool(table, "common", "Relapse").assign(weight=100.0)
    near[["yi", "sei"]] += [0.015, 0.003]
    assert kept(pd.concat([near, table]).round(3)) == table["unit"].tolist()


def counties(size, seed=0):
    rng = np.random.default_rng(seed)
    exposure = np.ceil(rng.lognormal(8, 1, size))
    table = pd.DataFrame(
        {"state": np.arange(size) // 5, "count": rng.poisson(exposure / 100), "exposure": exposure}
    )
    return table.assign(unit=[f"c{at}" for at in range(size)])


@pytest.mark.parametrize("size", [10, 3000, 30_000])
@pytest.mark.parametrize("sums_first", [True, False])
def test_subtotals_and_their_total(size, sums_first):
    table = counties(size)
    sums = table.groupby("state", as_index=False)[["count", "exposure"]].sum().assign(unit="state")
    rows = pd.concat([sums, table] if sums_first else [table, sums]).sort_values("state", kind="stable")
    nation = sums[["count", "exposure"]].sum().to_frame().T.assign(unit="nation")
    assert kept(pd.concat([rows, nation]).drop(columns="state"), "poisson") == table["unit"].tolist()
    if size < 10_000:  # apart from their rows, sums are found by the column of groups
        assert kept(pd.concat([sums, table]), "poisson") == table["unit"].tolist()


def test_a_total_that_counts_rows_which_are_not_fitted():
    table = counties(6).drop(columns="state").astype({"count": float})
    table.loc[6] = [table["count"].sum(), table["exposure"].sum(), "nation"]
    assert kept(table, "poisson", exclude="c0") == ["c1", "c2", "c3", "c4", "c5"]
    table.loc[0, "count"] = np.nan
    assert kept(table, "poisson", drop_missing=True) == ["c1", "c2", "c3", "c4", "c5"]


def test_a_total_given_twice():
    table = pd.DataFrame({"successes": [145, 30, 25, 40, 50, 145], "trials": [590, 100, 120, 170, 200, 590]})
    assert kept(table, "binomial") == ["2", "3", "4", "5"]


@pytest.mark.parametrize("measure", ["odds-ratio", "ratio"])
def test_outcomes_and_subgroups_of_a_review(measure):
    path = Path(__file__).parents[1] / "data" / "tables" / "revman_subgroups.csv"
    assert kept(path, measure=measure) == list("ABCDEE")
    groups = load_groups(path, "normal", "Outcome", TableOptions(measure=measure, totals="drop"))
    assert ["".join(table.labels) for table in groups.tables.values()] == ["ABC", "DE", "E"]


def test_a_small_unit_called_total_is_never_dropped():
    table = {"unit": ["Shell", "Total", "BP", "Eni"], "count": [30, 12, 41, 7]}
    with pytest.raises(InputError, match="--exclude 'row 2'.*--totals keep"):
        load_table(table, "poisson", TableOptions(totals="drop"))


if __name__ == "__main__":
    tables, lengths = int(sys.argv[1]) if sys.argv[1:] else 500, (3, 4, 6, 10, 20, 50)
    print(f"{'rows':20}", *(f"{size:6}" for size in lengths))
    for kind in KINDS:
        print(f"{kind:20}", *(f"{false_alarm_rate(kind, size, tables):6.3f}" for size in lengths), flush=True)


def test_many_groups_are_not_many_chances_of_a_false_alarm():
    rng = np.random.default_rng(0)
    for _ in range(4):
        exposure = np.ceil(6 * np.exp(rng.normal(size=600)))
        table = {"count": rng.poisson(0.2 * exposure), "exposure": exposure, "unit": list("ABCDEF") * 100}
        groups = load_groups(table | {"site": np.repeat(np.arange(100), 6)}, "poisson", "site")
        assert len(groups.tables) == 100
