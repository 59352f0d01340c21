"""The command line. Nothing heavy is imported until a command runs."""

import inspect
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from shrinklab.comparison.examples import EXAMPLES
from shrinklab.output.command_line import own_process, parameters_of, with_options
from shrinklab.studies.commands import app as study_app
from shrinklab.tables.options import TableOptions, flag

BAD_INPUT, FAILED_CHECK, INTERRUPTED = 2, 3, 130
_OUTPUT_FILES = ("estimates.csv", "methods.csv", "summary.json", "report.html")

app = typer.Typer(
    help="Where plug-in shrinkage diverges from full Bayes: on your table, and in general.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Family = Annotated[str, typer.Argument(metavar="FAMILY", help="normal, binomial, poisson or ridge.")]
File = Annotated[str, typer.Argument(metavar="FILE", help="CSV, TSV, xlsx or Parquet; - for standard input.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Folder for the results.", show_default="results/NAME")
]
Level = Annotated[float, typer.Option(help="Probability of the intervals shown.")]
Seed = Annotated[int, typer.Option(help="Decides every random number.")]
Methods = Annotated[
    str | None, typer.Option(metavar="A,B", help="Methods to run in place of the default set.")
]


def _comparison_options(
    out: Out = None,
    mcmc: Annotated[
        bool | None,
        typer.Option(
            "--mcmc/--no-mcmc",
            help="Also sample with PyMC, for posterior.nc and ArviZ's checks.",
            show_default="mcmc",
        ),
    ] = None,
    methods: Methods = None,
    level: Level = 0.95,
    seed: Seed = 0,
    threshold: Annotated[
        float | None, typer.Option(help="Give each unit's probability of exceeding this.")
    ] = None,
    best: Annotated[str, typer.Option(metavar="highest|lowest", help="Which end ranks first.")] = "highest",
    versus: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Give differences from this unit.")
    ] = None,
    joint_draws: Annotated[int | None, typer.Option(help="Draws behind ranks and differences.")] = None,
    hyperprior: Annotated[
        str | None,
        typer.Option(help="Such as half-normal(0.5) or beta(1,1).", show_default="relative-cauchy(2)"),
    ] = None,
    population: Annotated[
        str | None,
        typer.Option(
            metavar="SHAPE", help="Fit only this population: standard, heavy-tailed, sparse or mixture."
        ),
    ] = None,
    likelihood: Annotated[
        str | None,
        typer.Option(
            metavar="exact|normal",
            help="For two arms' counts.",
            show_default="exact for adaptive, else normal",
        ),
    ] = None,
    prior: Annotated[
        str | None, typer.Option(metavar="NAME=VALUE,..", help="Add Bayes with this fixed prior.")
    ] = None,
    model: Annotated[str, typer.Option(help="PyMC model: collapsed, centred or non-centred.")] = "collapsed",
    draws: Annotated[int, typer.Option(help="Draws in each of the 4 chains.")] = 2000,
    verbose: Annotated[
        bool, typer.Option("--verbose", help="Also print the reasons and every method.")
    ] = False,
) -> None:
    """The options that `compare` and `example` share."""


def _table_parameters() -> Iterator[inspect.Parameter]:
    for each in fields(TableOptions):
        metavar = "TEXT" if each.default is None else None
        option = typer.Option(flag(each.name), help=each.metadata["help"], metavar=metavar)
        kind = inspect.Parameter.KEYWORD_ONLY
        yield inspect.Parameter(
            each.name, kind, default=each.default, annotation=Annotated[each.type, option]
        )


@contextmanager
def _plain_errors() -> Iterator[None]:
    from shrinklab.analytic.base import InputError
    from shrinklab.tables.limits import within_memory
    from shrinklab.tables.words import printable

    try:
        with within_memory("finish. Use fewer --methods"):
            yield
    except InputError as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except ImportError as error:
        cause = "If this process has a memory cap, raise it; otherwise reinstall shrinklab."
        typer.echo(f"Error: A library could not be loaded ({str(error).splitlines()[0]}). {cause}", err=True)
        raise typer.Exit(BAD_INPUT) from None
    except KeyboardInterrupt:
        typer.echo("Interrupted. Nothing was written.", err=True)
        raise typer.Exit(INTERRUPTED) from None


def _input_path(file: str) -> Path | None:
    return None if file == "-" else Path(os.path.expanduser(file))


def _out_folder(out: Path | None, file: str, suffix: str = "") -> Path:
    from shrinklab.output.publish import default_folder

    return Path(os.path.expanduser(out)) if out else default_folder(_input_path(file), suffix)


def _parse_prior(text: str | None) -> dict[str, float] | None:
    from shrinklab.analytic.base import InputError

    try:
        pairs = [part.rsplit("=", 1) for part in (text or "").split(",") if part.strip()]
        return {name.strip(): float(value) for name, value in pairs} or None
    except ValueError:
        raise InputError(f"--prior takes names and numbers, such as mu=0,tau=1; not {text!r}") from None


@app.command()
@with_options(*parameters_of(_comparison_options), *_table_parameters())
def compare(
    family: Family,
    file: File,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Fit each group of rows on its own.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="With --by: local processes.", show_default="one per core")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="With --by: use this running Dask cluster instead.")
    ] = None,
    **options: Any,
) -> None:
    """Compare plug-in shrinkage with full Bayes on a table, and write a report."""
    with _plain_errors():
        from shrinklab import api, terminal
        from shrinklab.analytic.base import InputError
        from shrinklab.comparison.crashes import CrashWarning
        from shrinklab.models.settings import Sampler
        from shrinklab.output.folder import check_folder

        if not by and (workers is not None or scheduler is not None):
            raise InputError("--workers and --scheduler share out the groups of --by, which is not given.")
        out, verbose = _out_folder(options.pop("out"), file), options.pop("verbose")
        options["sampler"] = Sampler(model=options.pop("model"), draws=options.pop("draws"))
        options["prior"] = _parse_prior(options["prior"])
        if options["mcmc"] is None:
            del options["mcmc"]  # its default depends on the number of groups
        sampled = ["posterior.nc"] if options.get("mcmc", True) else []
        extra = ["verdicts.csv"] if by else ["population.json", *sampled]
        check_folder(out, [*_OUTPUT_FILES, *extra], protect=filter(None, [_input_path(file)]))
        # The terminal tells of crashes with the results.
        with terminal.Spinner() as progress, warnings.catch_warnings(action="ignore", category=CrashWarning):
            if by:
                groups = api.compare_groups(
                    file, family, by, workers=workers, scheduler=scheduler, progress=progress, **options
                )
                groups.save(out, progress)
                failed = bool(groups.crashed) or any(each.failures for each in groups.results.values())
            else:
                printer = terminal.ResultPrinter(progress, verbose)
                result = api.compare(file, family, progress=progress, on_answer=printer.answer, **options)
                result.save(out, progress)
                failed = bool(result.failures)
    if by:
        terminal.show_groups(groups, verbose=verbose)
    else:
        printer.rest(result)
    terminal.say(f"Report: {out / 'report.html'}")
    raise typer.Exit(FAILED_CHECK if failed else 0)


@app.command()
@with_options(*parameters_of(_comparison_options), *_table_parameters())
def example(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave out to list them.")] = None,
    **options: Any,
) -> None:
    """List the bundled data sets, or compare one."""
    if name is None:
        for each in EXAMPLES.values():
            typer.echo(f"{each.name:16} {each.family:9} {each.description}")
        return
    with _plain_errors():
        from shrinklab.comparison.examples import find_example

        chosen = find_example(name)
    reading = {name: value for name, value in chosen.options.items() if options[name] is None}
    compare(chosen.family, str(chosen.path), **options | reading)


@app.command()
@with_options(*_table_parameters())
def coverage(
    family: Family,
    file: File,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Folder for the results.", show_default="results/NAME-coverage"),
    ] = None,
    methods: Methods = None,
    level: Level = 0.95,
    seed: Seed = 0,
    replicates: Annotated[int | None, typer.Option(help="Simulated tables at each true spread.")] = None,
    mean: Annotated[
        float | None, typer.Option(help="Binomial, Poisson: the true mean rate to assume.")
    ] = None,
    **options: Any,
) -> None:
    """Would the plug-in's intervals cover, with this table's sample sizes? Outcomes are optional."""
    with _plain_errors():
        from shrinklab import terminal
        from shrinklab.studies.own_design.design_coverage import coverage as simulate

        out = _out_folder(out, file, "-coverage")
        with terminal.Spinner() as progress:
            chosen: dict[str, Any] = {
                "methods": methods,
                "level": level,
                "seed": seed,
                "replicates": replicates,
                "mean": mean,
            }
            result = simulate(file, family, progress=progress, **chosen | options)
            result.save(out)
    typer.echo(repr(result))
    terminal.say(f"Report: {out / 'report.html'}")


@app.command()
@with_options(*_table_parameters())
def update(
    population: Annotated[
        Path, typer.Argument(metavar="POPULATION", help="population.json, from compare or Fit.save.")
    ],
    file: File,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Folder for the results.", show_default="results/NAME-update"),
    ] = None,
    **options: Any,
) -> None:
    """Shrink new units towards a saved population; for ridge, predict new rows."""
    with _plain_errors():
        from shrinklab import terminal
        from shrinklab.updating import update_file

        out = _out_folder(out, file, "-update")
        given = {name: value for name, value in options.items() if value != getattr(TableOptions, name)}
        results, notes = update_file(
            Path(os.path.expanduser(population)), file, _input_path(file), out, given
        )
    terminal.show_update(results, notes)
    terminal.say(f"Estimates: {out / 'estimates.csv'}")


app.add_typer(study_app, name="study")


def _show_version(wanted: bool) -> None:
    if wanted:
        import shrinklab

        typer.echo(f"shrinklab {shrinklab.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    with own_process():
        app(prog_name="shrinklab")
