"""Many groups in one file, each compared on its own."""

import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shrinklab import one_group
from shrinklab.analytic.base import InputError
from shrinklab.comparison.crashes import Crashes
from shrinklab.comparison.judgement import AGREES, DIVERGES, NOT_JUDGED
from shrinklab.comparison.request import Progress, no_progress
from shrinklab.one_group import NOT_FITTED, Order
from shrinklab.output import contents
from shrinklab.output.folder import check_folder
from shrinklab.output.publish import Writers, publish, write_text
from shrinklab.output.safe_csv import write_csv
from shrinklab.result import Result
from shrinklab.sharing import share
from shrinklab.studies.running.workers import Workers
from shrinklab.tables.cells import some
from shrinklab.tables.table import Groups, Table

# Figures take a second a group. With more groups than the first number, each gets only a page, and only the most
# urgent pages have figures.
MOST_FULL_REPORTS, MOST_ILLUSTRATED, MOST_GROUP_PAGES = 50, 10, 2000
# The other methods change no estimate or verdict, and sampling alone would take ten times as long as the rest.
MOST_GROUPS_IN_FULL = 200
_JOINT_FILES = ("verdicts.csv", "estimates.csv", "methods.csv", "summary.json")
_MOST_ROWS_LISTED = 10
_URGENCY = [DIVERGES, NOT_JUDGED, AGREES, NOT_FITTED]


class GroupResults:
    """`results` holds each fitted group's `Result`, and `refused` the reason for each other group."""

    def __init__(
        self,
        by: str,
        groups: Groups,
        compare: Callable[[Table], Result],
        progress: Progress,
        versus: str | None,
        workers: Workers,
        pared_down: bool,
    ) -> None:
        self.by, self.names, self.versus = by, list(groups.tables), versus
        self._groups, self._workers, self._pared_down = groups, workers, pared_down
        self.crashed = Crashes()  # outside any group; each result has its own
        fitted = self._share(partial(one_group.fit, compare, versus), groups.tables, "Fitting", progress)
        self._rows = {name: row for name, (_, row) in fitted.items()}
        self.results = {name: result for name, (result, _) in fitted.items() if result is not None}
        self.refused: dict[str, str] = {
            name: row["remarks"] for name, row in self._rows.items() if name not in self.results
        }
        if not self.results:
            first = next(iter(self.refused.values()), "it has no rows.")
            raise InputError(f"No group can be fitted. For the first: {first}")

    def _share[Job, Done](
        self, work: Callable[[Job], Done], jobs: Mapping[str, Job], doing: str, progress: Progress
    ) -> dict[str, Done]:
        return share(
            work, jobs, self._workers, lambda done: progress(f"{doing} groups: {done:,} of {len(jobs):,}")
        )

    def __getitem__(self, name: str) -> Result:
        return self.results[name]

    @property
    def failed(self) -> list[str]:
        """The groups in which some method failed its checks."""
        return [name for name, result in self.results.items() if result.failed]

    @property
    def notes(self) -> list[str]:
        """How the file was read: the notes that every fitted group has, and which rows were left out."""
        first, *others = (result.source.notes for result in self.results.values())
        notes = [note for note in first if all(note in each for each in others)]
        if len(left_out := self._groups.input.numbers[~self._groups.input.fitted]):
            rows = some(map(str, left_out[:_MOST_ROWS_LISTED]), len(left_out))
            notes.append(f"Rows left out: {rows}.")
        if self._pared_down:
            notes.append(
                f"With over {MOST_GROUPS_IN_FULL} groups, only the plug-in and full Bayes are fitted, "
                "unless --methods or --mcmc asks for more."
            )
        return notes

    @cached_property
    def folders(self) -> dict[str, str]:
        """Each fitted group's own output folder; of very many groups, those that are first in `by_urgency`."""
        urgent = set(self._fitted_by_urgency[:MOST_GROUP_PAGES])
        return {
            name: f"{place:02}-{re.sub(r'[^A-Za-z0-9]+', '-', name)[:30]}".rstrip("-")
            for place, name in enumerate(self.results, 1)
            if name in urgent
        }

    @cached_property
    def _fitted_by_urgency(self) -> list[str]:
        return [name for name in self.by_urgency["group"] if name in self.results]

    @cached_property
    def by_urgency(self) -> pd.DataFrame:
        """`verdicts`, with failed checks first, then the groups that diverge, the worst first."""
        frame = self.verdicts
        rank = frame["verdict"].map(_URGENCY.index).mask(frame["group"].isin(self.failed), -1)
        keys = frame.reindex(columns=["share_agreeing", "lowest_held"]).assign(rank=rank)
        return frame.loc[keys.sort_values(["rank", "share_agreeing", "lowest_held"]).index]

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """One row per group."""
        frame = pd.DataFrame([{"group": name} | row for name, row in self._rows.items()])
        first = ["group", "verdict", "units"]
        return frame[
            first + [name for name in frame if name not in [*first, "remarks"]] + ["remarks"]
        ].astype({"units": "Int64"})

    @property
    def estimates(self) -> pd.DataFrame:
        """Every input row in order, with the reason where it has no estimate; in a regression, group by group."""
        return self._estimates({name: one_group.estimates(result) for name, result in self.results.items()})

    def _estimates(self, parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
        rows, groups = self._groups.input, self._groups.group_of_row
        if not next(iter(self.results.values())).source.data.rows_are_units:
            return pd.concat([_with_group(part, name) for name, part in parts.items()], ignore_index=True)
        refusals = pd.Series(groups).map(self.refused).astype("str").fillna("").to_numpy(dtype=object)
        reasons = np.where(rows.fitted, refusals, rows.reasons_in_words)
        frame = contents.beside_input(rows, pd.concat(parts.values()), reasons)
        return _with_group(frame, pd.Series(groups, dtype="str"))

    @property
    def summary(self) -> dict[str, Any]:
        return self._summary({name: result.summary for name, result in self.results.items()})

    def _summary(self, groups: dict[str, dict[str, Any]]) -> dict[str, Any]:
        return {
            "format_version": contents.FORMAT_VERSION,
            "by": self.by,
            "groups": groups,
            "refused": self.refused,
            "crashed": dict(self.crashed),
            "notes": [
                *self.notes,
                *(
                    f"{name}: {note}"
                    for name, each in self.results.items()
                    for note in one_group.lacks_versus(each, self.versus)
                ),
            ],
        }

    def html(self) -> str:
        """The joint report, as one self-contained page. Only the saved one has links."""
        return self._page({}, ())

    def _page(self, folders: dict[str, str], files: tuple[str, ...]) -> str:
        from shrinklab.report import groups_page
        from shrinklab.report.shown import Surroundings

        return groups_page.page(
            self.by, self.by_urgency, self.results, folders, self.crashed, Surroundings(files)
        )

    def _order(self, name: str) -> Order:
        from shrinklab.report.shown import Surroundings

        result, group = self.results[name], (self.by, name)
        if len(self.results) <= MOST_FULL_REPORTS:
            return Order(result, in_full=group)
        files, illustrated = (
            tuple(f"../{file}" for file in _JOINT_FILES),
            self._fitted_by_urgency[:MOST_ILLUSTRATED],
        )
        return Order(
            result, page=Surroundings(files, group, name in illustrated) if name in self.folders else None
        )

    def save(self, out: str | Path, progress: Progress = no_progress) -> Path:
        """Write the joint tables, and a folder for each group: its own files or, of over 50 groups, a page."""
        source = next(iter(self.results.values())).source.path
        check_folder(
            Path(os.path.expanduser(out)), [*_JOINT_FILES, "report.html"], protect=filter(None, [source])
        )
        orders = {name: self._order(name) for name in self.results}
        written = self._share(one_group.write, orders, "Writing", progress)
        writers: Writers = {}
        for name, each in written.items():
            self.results[name].crashed = each.crashed
            for file, content in each.files.items():
                writers[f"{self.folders[name]}/{file}"] = partial(_write_bytes, content)

        def parts(kind: str) -> dict[str, Any]:
            return {name: getattr(each, kind) for name, each in written.items()}

        writers |= {
            "verdicts.csv": lambda path: write_csv(self.verdicts, path),
            "estimates.csv": lambda path: write_csv(self._estimates(parts("estimates")), path),
            "methods.csv": lambda path: write_csv(
                pd.concat(parts("methods"), names=["group"]).reset_index(0), path
            ),
            "report.html": lambda path: write_text(self._page(self.folders, _JOINT_FILES), path),
            "summary.json": lambda path: contents.write_json(self._summary(parts("summary")), path),
        }
        return publish(out, writers, source, progress)

    def __repr__(self) -> str:
        return repr(self.verdicts)

    def _repr_html_(self) -> str:
        return self.verdicts.to_html(index=False, max_rows=60, classes="tex2jax_ignore mathjax_ignore")


def _with_group(frame: pd.DataFrame, group: "str | pd.Series") -> pd.DataFrame:
    if "group" in frame:
        is_same = (frame["group"].astype(str).fillna("") == group).all()
        frame = frame.drop(columns="group") if is_same else frame.rename(columns={"group": "input_group"})
    return frame.assign(group=group)[["group", *frame.columns]]


def _write_bytes(content: bytes, path: Path) -> None:
    path.write_bytes(content)
