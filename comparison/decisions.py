"""Full Bayes's answers to a user's questions, beside the plug-in's."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.analytic.base import NotApplicable
from shrinklab.comparison.fit import Fit
from shrinklab.comparison.request import Request


@dataclass(frozen=True)
class Decisions:
    table: pd.DataFrame  # one row per unit; the plug-in's columns start with plugin_
    notes: list[str]  # on their accuracy, or their absence


def decide(full: Fit, plug_in: Fit, request: Request) -> Decisions:
    notes = []

    def columns(fit: Fit) -> dict[Hashable, Any]:
        found: dict[Hashable, Any] = {}
        if request.threshold is not None:
            found["p_above"] = fit.prob_above(request.threshold).to_numpy()
        found |= fit.false_sign_rates(request.threshold).drop(columns="unit").items()
        try:
            if full.source.data.rows_are_units:
                ranks = fit.ranks(lowest=request.best == "lowest", draws=request.joint_draws)
                found |= ranks.drop(columns="unit").items()
                draws = ranks.attrs["draws"]
                notes.append(
                    f"Rank 1 is the {request.best} value. Ranks and p_best come from {draws:,} joint draws, so "
                    f"a p_best of 0.5 is good to about {0.5 / np.sqrt(draws):.1g}, and one under "
                    f"{10 / draws:.1g} is mostly noise; --joint-draws raises the number."
                )
            if request.versus is not None:
                gaps = fit.differences(request.versus, draws=request.joint_draws).drop(columns="unit")
                found |= gaps.add_prefix("difference_").items()
        except NotApplicable as reason:
            notes.append(f"Some decision columns are left out: {reason}.")
        return found

    ours, plugged = columns(full), columns(plug_in)
    frame = pd.DataFrame(
        ours | {f"plugin_{name}": values for name, values in plugged.items()},
        index=range(len(full.source.labels)),
    )
    return Decisions(frame, list(dict.fromkeys(notes)))
