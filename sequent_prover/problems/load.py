"""From inputs to problems, all checked before any is used."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from sequent_prover.files import Row, read_rows, table_format
from sequent_prover.problems.benchmarks import Skipped, nested_rows, read_problem
from sequent_prover.problems.catalog import Catalog, load_catalog
from sequent_prover.problems.hub import NotDownloaded, split_files
from sequent_prover.problems.own import read_own
from sequent_prover.problems.problem import Problem, fingerprint
from sequent_prover.problems.readers import read_records
from sequent_prover.problems.sources import GENERATED_PREFIXES, Columns, Sources
from sequent_runtime.errors import UserError
from sequent_runtime.terminal import note

MAX_PROMPT_CHARS = 1_000_000

_DEFAULTS = Sources()


def load_problems(inputs: Sequence[str], sources: Sources = _DEFAULTS) -> list[Problem]:
    """Each input is a file, a folder, a benchmark, `suite:NAME`, `hf:ID` or generated problems."""
    catalog = load_catalog(sources.catalog)
    if sources.benchmark:
        catalog.benchmark(sources.benchmark)
    loaded: dict[tuple[str, str], tuple[str, Problem]] = {}
    repeats: Counter[tuple[str, str]] = Counter()
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for source in inputs:
        for place, problem in _read(str(source), sources, catalog):
            if isinstance(problem, Skipped):
                skipped[str(problem)].append(place)
                continue
            if len(problem.prompt) > MAX_PROMPT_CHARS:
                raise UserError(f"{place}: the problem is over the limit of {MAX_PROMPT_CHARS:,} characters")
            if not problem.id:
                # From the text, so that an id survives the sorting and filtering of its file.
                digest = fingerprint([problem.question, problem.options])
                repeats[problem.benchmark, digest] += 1
                count = repeats[problem.benchmark, digest]
                problem = replace(problem, id=digest if count == 1 else f"{digest}-{count}")
            while first := loaded.get(problem.key):
                if problem.benchmark not in catalog.benchmarks:
                    raise UserError(f"{place}: the id {problem.id!r} is already used at {first[0]}")
                if first[1] == problem:
                    skipped["each repeats an earlier record, id and all"].append(place)
                    break
                problem = replace(problem, id=f"{problem.id}-{fingerprint([problem.prompt])[:8]}")
            loaded.setdefault(problem.key, (place, problem))
    for reason, places in skipped.items():
        note(f"Skipped {len(places)} of the records, first {places[0]}: {reason}")
    return _subset([problem for _, problem in loaded.values()], sources)


def _subset(problems: list[Problem], sources: Sources) -> list[Problem]:
    """By a hash of each id, so that neither the order of a file nor the other inputs change the choice."""
    if not sources.subset:
        return problems
    taken: Counter[str] = Counter()
    chosen = set()
    for problem in sorted(problems, key=lambda problem: fingerprint([sources.subset_seed, problem.id])):
        taken[problem.benchmark] += 1
        if taken[problem.benchmark] <= sources.subset:
            chosen.add(problem.key)
    return [problem for problem in problems if problem.key in chosen]


def _read(source: str, sources: Sources, catalog: Catalog) -> Iterator[tuple[str, Problem | Skipped]]:
    name, _, rest = source.partition(":")
    if source.startswith(GENERATED_PREFIXES):
        from sequent_prover.problems.generated.generate import generate

        yield from ((source, problem) for problem in generate(source))
    elif name == "suite":
        if rest not in catalog.suites:
            raise UserError(f"there is no suite {rest!r}, only {', '.join(filter(None, catalog.suites))}")
        for member in catalog.suites[rest]:
            yield from _named(*member.partition(":")[::2], sources, catalog)
    elif name == "hf":
        where, config, split, *_ = *rest.split(":"), "", ""
        known = (
            each
            for each, entry in catalog.benchmarks.items()
            if entry.hub.split(":")[:2] in ([where], [where, config])
        )
        benchmark = sources.benchmark or next(known, None)
        for path in split_files(where, config, split):
            yield from _file(path, benchmark, Path(where).name, sources.columns, catalog)
    elif name in catalog.benchmarks and not Path(source).exists():
        yield from _named(name, rest, sources, catalog)
    elif (path := Path(source)).is_dir():
        own = path.resolve().name
        benchmark = sources.benchmark or (own if own in catalog.benchmarks else None)
        for file in split_files(source, pattern=catalog.benchmarks[benchmark].files if benchmark else "*"):
            yield from _file(file, sources.benchmark, own, sources.columns, catalog)
    elif not path.suffix and not path.exists():
        raise UserError(f"{source} is no file or folder, and no name that `sequent benchmarks` lists")
    else:
        stem = path.name[: path.name.lower().rindex(table_format(path))]
        yield from _file(path, sources.benchmark, stem, sources.columns, catalog)


def _named(
    name: str, split: str, sources: Sources, catalog: Catalog
) -> Iterator[tuple[str, Problem | Skipped]]:
    benchmark = catalog.benchmark(name)
    where, config, usual_split, *_ = *benchmark.hub.split(":"), "", ""
    if sources.data and (folder := Path(sources.data) / name).is_dir():
        files = split_files(str(folder), config, split, benchmark.files)
    elif where:
        files = split_files(where, config, split or usual_split)
    else:
        raise NotDownloaded(f"{name} has no hub id. Put its files in DIR/{name}, and give DIR with --data")
    for path in files:
        yield from _published(read_records(path, benchmark), name, catalog)


def _file(
    path: Path, benchmark: str | None, name: str, columns: Columns, catalog: Catalog
) -> Iterator[tuple[str, Problem | Skipped]]:
    """A file is a benchmark's if it is said to be, if it lies in its folder and fits, or by its fields."""
    folder = next((part for part in path.absolute().parts[:-4:-1] if part in catalog.benchmarks), None)
    if not benchmark and folder and not (columns != Columns() or _is_own(path, folder, catalog)):
        benchmark = folder
    if benchmark:
        yield from _published(read_records(path, catalog.benchmarks[benchmark]), benchmark, catalog)
        return
    rows = read_rows(path, columns.required)
    for known, entry in () if all(map(rows[0].has, columns.required)) else catalog.benchmarks.items():
        if entry.signature and all(map(rows[0].has, entry.signature)):
            yield from _published(rows, known, catalog)
            return
    for row in rows:
        yield row.place, replace(read_own(row, columns), benchmark=name)


def _is_own(path: Path, folder: str, catalog: Catalog) -> bool:
    """A user's folder may happen to be called `drop` or `control`."""
    try:
        first = read_rows(path, Columns().required)[0]
    except UserError:
        return False
    with suppress(UserError):
        next(_published([first], folder, catalog))
        return False
    return all(map(first.has, Columns().required))


def _published(rows: list[Row], name: str, catalog: Catalog) -> Iterator[tuple[str, Problem | Skipped]]:
    benchmark = catalog.benchmarks[name]
    for row in (inner for outer in rows for inner in nested_rows(outer, benchmark.each)):
        try:
            yield row.place, replace(read_problem(row, benchmark), benchmark=name)
        except Skipped as reason:
            yield row.place, reason
