from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from shrinklab.report import page

LABEL = r"$\oops{$ <b> 東京"


def draw(label, scale="log"):
    with page.style():
        figure = Figure(figsize=(4, 2))
        axes = figure.subplots()
        axes.plot([0.001, 0.9], [0, 1])
        axes.set_xscale(scale)
        axes.set_yticks([0], [label])
    return figure


@pytest.mark.parametrize("scale", ["log", "symlog", "logit"])
def test_labels_and_ticks_are_plain_text(scale):
    texts = list(ElementTree.fromstring(page.figure_bytes(draw(LABEL, scale), "svg")).itertext())
    assert [text for text in texts if "$" in text] == [LABEL]


@pytest.mark.parametrize("format", ["png", "svg"])
def test_images_are_repeatable_and_their_alt_text_is_escaped(format):
    first, second = (page.image(draw("a"), '"><script>', format) for _ in range(2))
    assert first == second
    assert first.startswith('<img src="data:image/') and "<script>" not in first
