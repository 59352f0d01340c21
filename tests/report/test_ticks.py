import pytest
from matplotlib.figure import Figure

from shrinklab.report import page, ticks


@pytest.mark.parametrize("own_axis", [True, False])
@pytest.mark.parametrize("span", [(1.01, 1.02), (0.6, 4), (0.3, 50), (0.02, 7), (3, 9e5), (1e-40, 1e40)])
def test_a_log_axis_of_any_span_gets_a_few_plain_numbers(span, own_axis):
    with page.style():
        axes = Figure().subplots()
    ticks.use_log_scale(axes.xaxis) if own_axis else axes.set_xscale("log")
    axes.set_xlim(span)
    page.figure_bytes(axes.figure)
    shown = [label for label in axes.get_xticklabels() if span[0] <= label.get_position()[0] <= span[1]]
    assert 2 <= len(shown) <= 8 and not any(label.get_text() for label in axes.get_xticklabels(minor=True))
    for label in shown:
        assert float(label.get_text().replace(",", "")) == pytest.approx(
            label.get_position()[0], rel=1e-6, abs=0
        )
