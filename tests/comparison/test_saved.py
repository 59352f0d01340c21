"""A fitted population, saved and opened again."""

import json
import pickle
import subprocess
import sys
from itertools import cycle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal
from support.families import as_frame, families_of, one_table, support_of

import shrinklab
from shrinklab import InputError, NotApplicable, Sampler
from shrinklab.analytic import FAMILIES
from shrinklab.analytic.methods import UNIT_FAMILIES
from shrinklab.analytic.populations.shapes import SHAPES
from shrinklab.comparison.fit import Fit
from shrinklab.models.methods import METHODS
from shrinklab.models.settings import SamplingSettings
from shrinklab.tables.table import load_table

KEPT = Path(__file__).parents[1] / "data" / "populations"
SAMPLER = Sampler(chains=2, draws=1500, tune=300)
ELSEWHERE = """
import pickle, sys
from pathlib import Path
import pandas as pd
import shrinklab

found = {}
for path in Path().glob("*.json"):
    saved, new = shrinklab.load(path), pd.read_pickle(path.with_suffix(".new"))
    use = saved.predict if path.stem.startswith("rows") else saved.update
    found[path.stem] = use(new), saved.population, saved.populations, saved.hyper
assert "pymc" not in sys.modules
Path("found").write_bytes(pickle.dumps(found))
"""


def apply(fit, new, family):
    return fit.update(new) if FAMILIES[family].rows_are_units else fit.predict(new)


def special_tables():
    """Name: family, table and options."""
    rng = np.random.default_rng(0)
    studies = pd.DataFrame({"estimate": rng.normal(0, 2, 15), "se": rng.uniform(0.5, 1, 15)})
    described = studies.assign(dose=rng.normal(size=15), site=[*"abc"] * 5, code=[1, 2, 2, 7, 7] * 3)
    arms = pd.DataFrame(
        {"events1": rng.poisson(9, 9), "n1": 80, "events2": rng.poisson(rng.gamma(3, 5, 9)), "n2": 90}
    )
    ratios = pd.DataFrame({"estimate": np.exp(studies.estimate)})
    ratios = ratios.assign(
        lower=ratios.estimate / np.exp(studies.se), upper=ratios.estimate * np.exp(studies.se)
    )
    wide = pd.DataFrame(rng.normal(size=(12, 30))).add_prefix("x")
    counted = {"count": range(5), "frequency": [60, 25, 9, 4, 3]}
    tables = {
        "covariates": ("normal", described, {"covariates": "dose,site,code", "categories": "code"}),
        "two arms": ("normal", arms, {"measure": "risk-ratio"}),
        "ratios": ("normal", ratios, {"measure": "ratio"}),
        "renamed": (
            "normal",
            studies.set_axis(["é", "b"], axis=1),
            {"estimate": "é", "se": "b", "level": 0.8},
        ),
        "no spread": ("normal", studies.assign(estimate=studies.estimate / 50), {}),
        "equal shares": ("binomial", {"successes": [5, 5, 6, 5], "trials": [20] * 4}, {}),
        "all or none": ("binomial", {"successes": [0, 9, 0, 9, 9], "trials": [9] * 5}, {}),
        "no events": ("poisson", {"count": [0] * 4, "exposure": [1, 2, 3, 4]}, {}),
        "frequency": ("poisson", counted, {}),
        "wide": ("ridge", wide.assign(y=wide.x0 + wide.x1 + rng.normal(size=12)), {}),
        "coded": ("ridge", described.drop(columns="se"), {"y": "estimate", "categories": "code"}),
    }
    return {name: (family, pd.DataFrame(table), options) for name, (family, table, options) in tables.items()}


def every_fit():
    """Each with its name and some new rows."""
    for name, method in METHODS.items():
        for family in families_of(method):
            table, new = (as_frame(one_table(family, method, seed)) for seed in (0, 1))
            prior = support_of(family).PRIOR if "prior" in method.reads else None
            yield f"{family} {name}", shrinklab.shrink(table, family, name, prior=prior, sampler=SAMPLER), new
    for family, shape in zip(UNIT_FAMILIES, cycle(list(SHAPES)[1:])):
        table, new = (as_frame(one_table(family, METHODS["exact"], seed)) for seed in (0, 1))
        for name in ("ml", "exact"):
            fit = Fit(load_table(table, family), name, SamplingSettings(population=shape))
            yield f"{family} {shape} {name}", fit, new
    for label, (family, table, options) in special_tables().items():
        for name in dict.fromkeys(["ml", FAMILIES[family].plug_in, "exact", "adaptive"]):
            yield f"{label} {name}", shrinklab.shrink(table, family, name, **options), table.iloc[[3, 0]]


@pytest.fixture(scope="module")
def fits():
    """With each one's pickle, from before any of its cached parts was used."""
    return [(name, fit, new, pickle.dumps(fit)) for name, fit, new in every_fit()]


@pytest.mark.xdist_group("pymc")
def test_a_fresh_process_without_the_data_gives_the_same_answers(fits, tmp_path):
    expected = {}
    for name, fit, new, _ in fits:
        family = fit.source.family
        path = tmp_path / f"{'units' if FAMILIES[family].rows_are_units else 'rows'} {name}.json"
        if fit.estimate.learnt is None:
            with pytest.raises(NotApplicable, match="no population"):
                fit.save(path)
            continue
        new.to_pickle(fit.save(path).with_suffix(".new"))
        expected[path.stem] = apply(fit, new, family), fit
    assert sum(fit.at_boundary for _, fit in expected.values()) >= 4
    subprocess.run([sys.executable, "-c", ELSEWHERE], cwd=tmp_path, check=True)
    found = pickle.loads((tmp_path / "found").read_bytes())
    assert found.keys() == expected.keys()
    for name, (results, fit) in expected.items():
        assert results[["mean", "lower", "upper"]].notna().all(axis=None), name
        assert_frame_equal(found[name][0], results, rtol=1e-9, atol=0, obj=name)
        assert_frame_equal(found[name][1], fit.population, check_exact=True, obj=name)
        assert_series_equal(found[name][2], fit.populations, obj=name)
        assert repr(found[name][3]) == repr(fit.hyper), name


@pytest.mark.xdist_group("pymc")
def test_a_fit_pickles_before_and_after_use(fits):
    for name, fit, new, unused in fits:
        table, population, _, _ = fit.table, fit.population, fit.loglik, fit.notes
        if name.startswith("normal"):
            _ = fit.posterior
        results = None if fit.estimate.learnt is None else apply(fit, new, fit.source.family)
        for copy in map(pickle.loads, (unused, pickle.dumps(fit))):
            vars(copy).pop("table", None)
            assert_frame_equal(copy.table, table, obj=name)
            assert_frame_equal(copy.population, population, obj=name)
            assert (copy.loglik, copy.notes) == (fit.loglik, fit.notes)
            if results is not None:
                assert_frame_equal(apply(copy, new, fit.source.family), results, obj=name)


@pytest.mark.xdist_group("pymc")
@pytest.mark.parametrize("family", FAMILIES)
def test_a_result_pickles_before_and_after_use(family):
    table = as_frame(one_table(family, METHODS["exact"]))
    result = shrinklab.compare(table, family, mcmc=family == "normal", sampler=SAMPLER, joint_draws=200)
    unused = pickle.dumps(result)
    estimates, summary, _ = result.estimates, repr(result.summary), result.posterior
    for copy in map(pickle.loads, (unused, pickle.dumps(result))):
        assert_frame_equal(copy.estimates, estimates)
        assert repr(copy.summary) == summary


@pytest.fixture(scope="module")
def schools():
    return shrinklab.shrink(shrinklab.example("eight-schools"), "normal", "exact")


@pytest.fixture
def path(schools, tmp_path):
    return schools.save(tmp_path / "population.json")


def test_the_file_keeps_the_doubt_about_the_hyperparameters(schools, path):
    # A new unit, updated, is that unit in a fit of all nine: here on a grid of tau, with mu integrated.
    y, se = (np.append(schools.source.arrays[name], new) for name, new in (("estimate", 30), ("se", 10)))
    angle = (np.arange(20_000)[:, None] + 0.5) / 20_000 * np.pi / 2
    tau = 2 * schools.source.data.typical_se[0] * np.tan(angle)  # even steps of the half-Cauchy
    w = 1 / (se**2 + tau**2)
    mu = np.vecdot(w, y) / w.sum(axis=1)
    weights = np.exp((np.log(w) - w * (y - mu[:, None]) ** 2).sum(axis=1) / 2) / np.sqrt(w.sum(axis=1))
    b = 100 * w[:, -1]
    means, variances = b * mu + (1 - b) * 30, 100 * (1 - b) + b**2 / w.sum(axis=1)
    mean = np.average(means, weights=weights)
    sd = np.sqrt(np.average(variances + (means - mean) ** 2, weights=weights))
    found = shrinklab.load(path).update({"estimate": [30], "se": [10]})
    assert_allclose(found[["mean", "sd"]].iloc[0], [mean, sd], rtol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_file_holds_no_training_rows(family):
    arrays = support_of(family).columns(
        np.random.default_rng(0).uniform(1, 5, (40, 12)), np.random.default_rng(1)
    )
    table = as_frame({name: np.concatenate(values) for name, values in arrays.items()})
    labelled = (
        table.assign(unit=[f"secret {i}" for i in range(len(table))])
        if FAMILIES[family].rows_are_units
        else table
    )
    text, numbers = shrinklab.shrink(labelled, family, "ml").saved().text(), []
    json.loads(text, parse_float=lambda number: numbers.append(float(number)))
    cells = table.to_numpy().ravel()
    assert "secret" not in text and len(numbers) < len(table) / 4
    assert not set(numbers) & set(cells[cells % 1 != 0])


@pytest.mark.parametrize("family", ["normal", "binomial", "poisson", "ridge"])
def test_files_of_format_1_still_open(family):
    kept = KEPT / f"{family}.json"
    rows = pd.read_csv(kept.with_suffix(".csv"))
    expected = rows.filter(like="expected_").rename(columns=lambda name: name.removeprefix("expected_"))
    found = apply(shrinklab.load(kept), rows.drop(columns=expected.add_prefix("expected_").columns), family)
    assert_allclose(found[expected.columns], expected, rtol=1e-5)


def test_a_kept_population_of_individuals_still_opens():
    women = pd.read_csv(KEPT / "rows.csv")
    found = shrinklab.load(KEPT / "rows.json").predict(women[["age", "urban", "children"]])
    assert_allclose(found[["mean", "sd", "lower", "upper"]], women.filter(like="expected_"), rtol=1e-4)


def respelt(text):
    """As JavaScript writes numbers."""
    whole = json.loads(text, parse_float=lambda x: int(float(x)) if float(x) % 1 == 0 else float(x))
    return json.dumps(whole, separators=(",", ":")).encode()


@pytest.mark.parametrize(
    "change",
    [
        lambda text: json.dumps(json.loads(text), indent=4).replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        respelt,
    ],
    ids=["indented", "sorted", "BOM", "UTF-16", "respelt"],
)
def test_a_file_that_was_only_reformatted_opens_and_can_be_replaced(schools, path, change):
    text = path.read_text()
    path.write_bytes(change(text))
    assert shrinklab.load(path).text() == text
    assert schools.save(path).read_text() == text


def edited(**changes):
    return lambda text: json.dumps({k: v for k, v in (json.loads(text) | changes).items() if v is not None})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged.*cut short"),
        (lambda text: text + text, "damaged"),
        (edited(level=0.9), "damaged.*checksum"),
        (edited(fitted=None), "damaged.*checksum"),
        (edited(sha256=None), "damaged.*'sha256' is missing"),
        (edited(format_version="one"), "damaged.*no format 'one'"),
        (edited(format_version=0), "damaged.*no format 0"),
        (edited(format_version=2, sha256=None), "format 2, from a newer shrinklab"),
        (lambda text: "", "not a population"),
        (lambda text: "estimate,se\n1,2\n", "not a population"),
        (lambda text: '{"about": "shrinklab population"}', "not a population"),
        (lambda text: '{"a":' * 100_000, "not a population"),
    ],
)
def test_a_bad_file_gets_a_clear_error(path, change, message):
    path.write_text(change(path.read_text()))
    with pytest.raises(InputError, match=message):
        shrinklab.load(path)


def test_a_missing_file_or_a_folder_gets_a_clear_error(schools, tmp_path):
    for place in (tmp_path / "absent.json", tmp_path):
        with pytest.raises(InputError, match="Cannot read"):
            shrinklab.load(place)
    with pytest.raises(InputError, match="not a saved population"):
        schools.save(tmp_path)


@pytest.mark.parametrize(
    "content", ["Notes on my shrinklab population", '{"format": "mine"}', "{ unfinished"]
)
def test_saving_overwrites_nothing_of_the_users(schools, tmp_path, content):
    (mine := tmp_path / "mine.json").write_text(content)
    with pytest.raises(InputError, match="would be overwritten"):
        schools.save(mine)
    assert [each.read_text() for each in tmp_path.iterdir()] == [content]


def test_saving_mends_a_cut_file_and_keeps_a_link(schools, path):
    text = path.read_text()
    path.write_text(text[:500])
    (link := path.with_name("current.json")).symlink_to(path)
    schools.save(link)
    assert link.is_symlink() and path.read_text() == text
