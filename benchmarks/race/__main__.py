"""Arguments and output files."""

from dataclasses import asdict
from pathlib import Path
from subprocess import CalledProcessError
from zipfile import BadZipFile

import click

from benchmarks import environment
from benchmarks.race import cold_start, plot, runner, tables
from benchmarks.race.cases import CASES, GROUPS, Case
from benchmarks.race.entrants import DISTRIBUTIONS, Peer, installed_peers
from benchmarks.race.results import Result, read_json, write_json

COLD_START = "cold-start"
NAMES = ", ".join([*GROUPS, COLD_START, *CASES])
POSITIVE = click.FloatRange(min=0, max=1e6, min_open=True)


@click.command(epilog=f"Names: {NAMES}.")
@click.argument("names", nargs=-1)
@click.option("-C", "C", type=POSITIVE, default=1.0, show_default=True, help="C for data files.")
@click.option("--l1-ratio", type=click.FloatRange(0, 1), default=0.0, help="l1_ratio for data files.")
@click.option(
    "--peer", "peer_names", multiple=True, help="Race only peers whose name holds this. Repeatable."
)
@click.option("--cap", type=POSITIVE, default=60.0, show_default=True, help="Seconds allowed for one fit.")
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Best of this many.")
@click.option(
    "--retime",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An earlier race.json: in the cases that it holds, time only fastlr and the winning setting.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="race-results",
    show_default=True,
    help="Folder for race.md, race.json and race.png.",
)
def main(
    names: tuple[str, ...],
    C: float,
    l1_ratio: float,
    peer_names: tuple[str, ...],
    cap: float,
    repeats: int,
    retime: Path | None,
    output: Path,
) -> None:
    """Time fastlr at its defaults, and each installed peer at its best, to within 1e-4 of the optimum.

    NAMES are cases, groups of cases, or your own .npz or LIBSVM files. The default is "offline cold-start",
    which downloads nothing, or with --retime every case of the earlier race.
    """
    earlier = _read_earlier(retime) if retime else {}
    if not names and not retime:
        names = ("offline", COLD_START)
    cases = [case for name in names for case in _cases(name, C, l1_ratio)] if names else list(earlier)
    peers, rules = _peers(peer_names), runner.Rules(cap, repeats)
    machine = environment.describe(DISTRIBUTIONS)
    results: list[Result] = []
    starts: list[cold_start.ColdStart] = []
    output.mkdir(parents=True, exist_ok=True)

    try:
        for case in dict.fromkeys(cases):
            click.echo(case, err=True)
            try:
                problem = runner.load_problem(case)
            except (OSError, ValueError, EOFError, BadZipFile, CalledProcessError) as error:
                raise click.ClickException(f"cannot load {case.source}: {error}") from error
            if case in earlier:
                results.append(runner.retime(earlier[case], problem, peers, rules))
            else:
                results.append(runner.race(case, problem, peers, rules))
        for source in cold_start.SOURCES if COLD_START in names else ():
            click.echo(f"{source}, cold start", err=True)
            starts.append(cold_start.measure(source, repeats))
    finally:  # an error or Ctrl-C keeps the cases that were finished
        if results or starts:
            sections = {"environment": machine, "rules": asdict(rules), "cold_start": [*map(asdict, starts)]}
            write_json(output / "race.json", results, **sections)
            text = tables.report(results, starts, machine)
            (output / "race.md").write_text(text, encoding="utf-8")
            click.echo(text)
        if results:
            plot.draw(results, output / "race.png")


def _cases(name: str, C: float, l1_ratio: float) -> list[Case]:
    if name == COLD_START:
        return []
    if name in GROUPS:
        return list(GROUPS[name].values())
    if name in CASES:
        return [CASES[name]]
    if not Path(name).is_file():
        raise click.UsageError(f"{name!r} is neither a file nor one of: {NAMES}")
    return [Case(name, C, l1_ratio)]


def _peers(wanted: tuple[str, ...]) -> list[Peer]:
    installed = installed_peers()
    for part in wanted:
        if not any(part.lower() in peer.name.lower() for peer in installed):
            known = "; ".join(peer.name for peer in installed)
            raise click.UsageError(f"no installed peer matches {part!r}. Installed: {known}")
    return [peer for peer in installed if any(part.lower() in peer.name.lower() for part in wanted or [""])]


def _read_earlier(path: Path) -> dict[Case, Result]:
    try:
        return {result.case: result for result in read_json(path)}
    except (ValueError, KeyError, TypeError) as error:
        raise click.ClickException(f"{path} is not the JSON of a race: {error!r}") from error


if __name__ == "__main__":
    main()
