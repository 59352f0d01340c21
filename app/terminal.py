"""What the command line prints. Users' text goes through `_text`, so it is never read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Self

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from shrinklab.comparison.wording.group_crashes import crashes_by_group
from shrinklab.comparison.wording.information import information_in_brief
from shrinklab.comparison.wording.key_figures import at_average, key_figures
from shrinklab.groups import GroupResults
from shrinklab.report import decision_tables, groups_page, meta_tables, tables, unit_tables
from shrinklab.report.labels import distinct
from shrinklab.report.view import View
from shrinklab.result import Result
from shrinklab.tables.cells import list_names
from shrinklab.tables.shown import SHOWN_SCALES
from shrinklab.tables.words import counted, printable, ranged

# The short answer fits one screen, with the line that names the report. Failures and cautions are never cut.
MOST_LINES = 40
_ROW_CHOICES = (14, 10, 6)
_LINES_FOR_NOTES = 8
_MOST_UNITS, _MOST_GROUPS, _MOST_REMARKS, _MOST_SLOPES = 10, 20, 3, 4
_NARROWEST_LABEL = 14
_VERDICT_STYLES = {"agrees": "green", "diverges": "yellow"}


class _Screen(Console):
    def on_broken_pipe(self) -> None:
        """A reader such as `head` has had enough. The files are still wanted, so the run goes on in silence."""
        with suppress(SystemExit):
            super().on_broken_pipe()


class Spinner:
    """Names the current step on standard error, with the time so far. Call it with each step's words."""

    def __init__(self) -> None:
        columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
        console = Console(stderr=True)
        self._display = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._task = self._display.add_task("Starting", total=None)

    def __call__(self, step: str) -> None:
        self._display.update(self._task, description=printable(step))

    def __enter__(self) -> Self:
        self._display.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._display.disable:
            self._display.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.__exit__()
        yield
        self.__enter__()


def _text(value: object, style: str = "") -> Text:
    return Text(printable(str(value)), style=style)


def _table(console: Console, title: str, headers: list[str], rows: Sequence[Sequence[str]]) -> Group:
    """Labels are cut so that, where the screen allows, a row takes one line."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for place, header in enumerate(headers):
        table.add_column(_text(header), justify="right" if place else "left", overflow="fold")
    taken = sum(2 + max(map(len, column)) for column in list(zip(headers, *rows, strict=True))[1:])
    labels, room = [row[0] for row in rows], max(console.width - taken, _NARROWEST_LABEL)
    if any(cell_len(label) > room for label in labels):
        labels = distinct(labels, 0.9 * room)  # narrow letters count for less there, but not in a terminal
    for label, (_, *cells) in zip(labels, rows, strict=True):
        table.add_row(_text(label), *(_text(cell, _VERDICT_STYLES.get(cell, "")) for cell in cells))
    return Group(_text(title, "bold"), table, "")


def _height(console: Console, *parts: RenderableType) -> int:
    return len(console.render_lines(Group(*parts), console.options.update(height=None)))


class ResultPrinter:
    """Prints the answer as soon as it stands, and the rest when sampling and writing are over."""

    def __init__(self, spinner: Spinner, verbose: bool) -> None:
        self._spinner, self._verbose = spinner, verbose
        self._told: list[str] = []

    def answer(self, result: Result) -> None:
        console, view = _Screen(), View(result)
        parts = (
            Group(*_answer(result, view, verbose=True))
            if self._verbose
            else _short_answer(console, view, result)
        )
        self._told = result.failures
        with self._spinner.paused(), suppress(OSError):  # a full disk there need not cost the files
            console.print(parts)

    def rest(self, result: Result) -> None:
        console = _Screen()
        for failure in result.failures:
            if failure not in self._told:
                console.print(_text(failure, "bold red"))
        if self._verbose:
            console.print(Group(*_details(console, View(result))))


def _short_answer(console: Console, view: View, result: Result) -> Group:
    answer: list[RenderableType] = [*_answer(result, view, verbose=False)]
    notes = [_text(note, "dim") for note in result.source.notes]
    if slopes := tables.slopes(view):
        part = ", the first few" * (len(slopes.rows) > _MOST_SLOPES)
        title = f"What the covariates do{part}. {at_average(result.recommended, 'The pooled value is ')}."
        answer.append(_table(console, title, slopes.headers, slopes.rows[:_MOST_SLOPES]))
    room = MOST_LINES - 2 - _height(console, *answer)
    for most in _ROW_CHOICES:
        brief = unit_tables.brief(view, most)
        table = _table(console, brief.caption, brief.headers, brief.rows)
        if _height(console, table) + min(_height(console, *notes), _LINES_FOR_NOTES) <= room:
            break
    while notes and _height(console, table, *notes) > room:
        notes.pop()
    hidden = len(result.source.notes) - len(notes)
    more = f"{counted(hidden, 'more note')} on the table, " if hidden else ""
    return Group(*answer, table, *notes, _text(f"--verbose adds {more}the reasons and every method.", "dim"))


def _answer(result: Result, view: View, verbose: bool) -> list[Text]:
    example = view.example
    lines = [_text(f"{view.title}: {view.source.family} family, {view.size}", "dim")]
    if example:
        lines += [_text(example.description, "dim"), _text(f"Source: {example.citation}", "dim")]
    lines += [Text(), *(_text(failure, "bold red") for failure in result.failures)]
    for figure in key_figures(result):
        lines.append(_text(figure))
        lines[-1].stylize("bold", len(figure.label) + 2, len(figure.label) + 2 + len(figure.value))
    lines += [Text(), _text(result.answer.headline, f"bold {_VERDICT_STYLES.get(result.verdict, '')}")]
    lines += map(_text, result.answer.paragraphs() if verbose else [result.answer.advice])
    if not verbose and (score := information_in_brief(result.plug_in)):
        lines.append(_text(score))
    return [*lines, *(_text(f"Caution: {caution}", "yellow") for caution in result.cautions), Text()]


def _details(console: Console, view: View) -> Iterator[RenderableType]:
    """The report's tables, with fewer rows and columns, then the checks and every note."""
    result, brief = view.result, unit_tables.brief(view, _ROW_CHOICES[0])
    methods, classical = tables.methods(view), meta_tables.overview(view)
    judged = methods.only(*(methods.headers[at] for at in (0, 2, 3, 4, 6)))
    found = {
        brief.caption: brief,
        f"Population: median ({view.level_text} interval)": tables.population(view),
        **({"As a meta-analysis": classical} if classical else {}),
        **decision_tables.asked(view),
        **decision_tables.standing(view),
        "Methods": replace(judged, rows=[row for row in judged.rows if row[2]]),
    }
    for title, table in found.items():
        yield _table(console, title, table.headers, table.rows)
    for name, fit in result.fits.items():
        if fit.converged and (checks := fit.diagnostics) is not None:
            figures = f"no divergences, R-hat {checks.rhat:.3f}, bulk ESS {checks.ess_bulk:,.0f}"
            yield _text(f"{name} passed its checks: {figures}.", "dim")
    yield from (_text(note, "dim") for note in result.notes)
    yield from (_text(f"{name} is left out: {reason}.", "dim") for name, reason in result.left_out.items())


def show_groups(groups: GroupResults, *, verbose: bool = False) -> None:
    console, frame = _Screen(), groups.by_urgency
    whole = groups_page.table(frame if verbose else frame.head(_MOST_GROUPS), groups.results)
    pooled = [header for header in whole.headers if header.startswith("pooled")]
    table = whole.only("group", "the plug-in", *pooled, "agreeing", "main cause")
    console.print(
        _table(console, f"The plug-in against full Bayes, by {groups.by}", table.headers, table.rows)
    )
    counts = frame["verdict"].value_counts()
    console.print(_text(", ".join(f"{verdict}: {count:,}" for verdict, count in counts.items())))
    for crash in crashes_by_group(groups.results, groups.crashed):
        console.print(_text(crash, "bold red"))
    if groups.failed:
        console.print(_text(f"A method FAILED its checks in {list_names(groups.failed)}.", "bold red"))
    for note in groups.notes:
        console.print(_text(note, "dim"))
    remarked = frame[frame["remarks"] != ""]
    for _, row in (remarked if verbose else remarked.head(_MOST_REMARKS)).iterrows():
        console.print(_text(f"{row['group']}: {row['remarks']}", "yellow"))
    if not verbose and (len(frame) > _MOST_GROUPS or len(remarked) > _MOST_REMARKS):
        every = f"all {len(frame):,} groups" + (
            f", and remarks on {len(remarked):,}" if len(remarked) else ""
        )
        console.print(_text(f"--verbose and verdicts.csv have {every}.", "dim"))
    console.print(
        _text("A verdict does not say that the model is right: both methods assume independent units.", "dim")
    )


def show_update(results: pd.DataFrame, notes: Iterable[str]) -> None:
    console, first = _Screen(), results.head(_MOST_UNITS)
    shown = (scale.columns for scale in SHOWN_SCALES if scale.noun in results)
    ends = next(shown, ["mean", "lower", "upper"])
    rows = [
        [str(label), ranged(*values)]
        for label, values in zip(first.iloc[:, 0], first[ends].to_numpy(), strict=True)
    ]
    title = "Updated" if len(first) == len(results) else f"The first {len(first)} of {len(results):,}"
    console.print(_table(console, title, [str(results.columns[0]), f"{ends[0]} (interval)"], rows))
    for note in notes:
        console.print(_text(note, "dim"))


def say(message: object) -> None:
    _Screen(soft_wrap=True).print(_text(message))
