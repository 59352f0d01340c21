import json

import pytest

from shrinklab.studies import run_study
from shrinklab.studies.theory import gaps


@pytest.mark.parametrize(
    ("name", "compared", "figures"),
    [("single_mean", 1625, 4), ("binomial_risk", 342, 2), ("bias_variance", 518, 3), ("james_stein", 222, 3)],
)
def test_simulated_values_agree_with_exact_ones(tmp_path, name, compared, figures):
    table = run_study(name, out=tmp_path, workers=1)
    sizes = gaps(table).abs()
    assert sizes.count() == compared
    # By chance, one of 2,700 gaps would pass 4.5 in about one run in fifty.
    assert sizes.max() < 4.5
    assert 0.5 < (sizes**2).mean() < 1.7  # the errors are neither inflated nor understated
    assert not table["failures"].any()
    assert len(list((tmp_path / name).glob("*.png"))) == figures
    assert json.loads((tmp_path / name / "run.json").read_text())["complete"]
