"""The model and evidence file formats of the UAI inference competitions.

A model file has whitespace-separated tokens: MARKOV or BAYES; the number of variables; their
cardinalities; the number of factors; each scope as a count and variables; each table as a count
and potentials in C order. In a BAYES file the last variable of a scope is the child.
"""

import math
import re
from collections.abc import Mapping, Sequence
from decimal import Context, Decimal
from functools import partial
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from pathlib import Path
from typing import NoReturn

import numpy as np

from pgm_gaze._utils.array_types import Floats, Ints
from pgm_gaze.exceptions import InputError, check_choice
from pgm_gaze.graph.factor_graph import FactorGraph
from pgm_gaze.graph.formats.pgmpy_models import MAX_LOG_POTENTIAL
from pgm_gaze.graph.states import UNOBSERVED, resolve_state
from pgm_gaze.io.outputs import write_file_atomically
from pgm_gaze.io.text_files import PathLike, open_file, read_text

MAX_STATE_COUNT = 2**26  # summed over all variables
MAX_ARITY = 32
ROW_SUM_TOLERANCE = 0.02  # admits probabilities that are rounded to two decimals
DECIMAL_CONTEXT = Context(prec=17, Emin=-(10**17), Emax=10**17)  # exceeds float64's range

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,16})?", re.ASCII)
# These match any number outside float64's range. A literal first character makes a search fast.
_EXTREME_PATTERNS = [r"e[-+]?0*[1-9]\d\d", r"E[-+]?0*[1-9]\d\d", "0" * 290]


def _read_without_comments(path: Path) -> str:
    """Read a file with its comment lines blanked, which preserves the line numbers."""
    return re.sub(r"\n[ \t]*[c#].*", "\n", "\n" + read_text(path))[1:]


class _TokenReader:
    """A cursor over a file's numeric tokens. Line numbers are computed only for an error."""

    def __init__(self, path: Path, text: str) -> None:
        self.path, self.text, self.position = path, text, 0
        try:
            self.values = np.fromstring(text, sep=" ") if text.strip() else np.zeros(0)
        except ValueError:
            self.values = np.full(1, np.nan)
        self.has_extremes = any(re.search(pattern, text) for pattern in _EXTREME_PATTERNS)
        if self.has_extremes or not np.isfinite(self.values).all():
            for position, token in enumerate(tokens := text.split()):
                if not _NUMBER.fullmatch(token):
                    self.raise_error(position, "is not a number")
            self.values = np.array(list(map(float, tokens)))

    def raise_error(self, position: int, cause: str) -> NoReturn:
        token = next(islice(re.finditer(r"\S+", self.text), position, None))
        line = self.text.count("\n", 0, token.start()) + 1
        raise InputError(f"{self.path}, line {line}: {token.group()[:30]!r} {cause}")

    def advance_position(self, count: int, description: str) -> None:
        if count > len(self.values) - self.position:
            raise InputError(
                f"{self.path} ends in {description}: it is truncated, "
                "or declares more values than it contains"
            )
        self.position += count

    def read_integer(self, description: str, minimum: int, maximum: int) -> int:
        return self.read_integers(1, description, minimum, maximum).item()

    def read_integers(self, count: int, description: str, minimum: int, maximum: int) -> Ints:
        self.advance_position(count, description)
        positions = np.arange(self.position - count, self.position)
        return self.get_integers(positions, description, minimum, maximum, positions)

    def get_integers(
        self,
        positions: Ints,
        description: str,
        minimum: int | Floats,
        maximum: int | Floats,
        ids: Ints,
    ) -> Ints:
        """Validate the tokens at `positions`. `description` is formatted with their `ids`."""
        values = self.values[positions]
        for i in np.flatnonzero(
            (values < minimum) | (values > maximum) | (values != values.round())
        ):
            low, high = (int(np.broadcast_to(limit, len(ids))[i]) for limit in (minimum, maximum))
            expected = f"{low:,}" if low == high else f"{low} to {high:,}"
            cause = f"cannot be {description.format(ids[i])}, which must be {expected}"
            self.raise_error(positions[i], cause)
        return values.astype(np.int64)

    def check_end(self) -> None:
        if self.position < len(self.values):
            self.raise_error(self.position, "follows the last declared value")

    def compute_logs(self) -> Floats:
        """Compute the log of every token, including those outside float64's range."""
        for position in np.flatnonzero(self.values < 0).tolist():
            self.raise_error(position, "is negative, but tables hold potentials and not their logs")
        with np.errstate(divide="ignore"):
            logs = np.log(self.values)
        if self.has_extremes or logs.max(initial=0) == np.inf:
            tokens = self.text.split()
            for position in np.flatnonzero(np.abs(logs) > MAX_LOG_POTENTIAL).tolist():
                if Decimal(tokens[position]) < 0:
                    self.raise_error(position, "is negative")
                logs[position] = float(Decimal(tokens[position]).ln(DECIMAL_CONTEXT))
        return logs


def read_uai(path: PathLike, evidence: PathLike | None = None) -> FactorGraph:
    """Read a MARKOV or BAYES model in the UAI format.

    Parameters
    ----------
    path : path-like
        The model file. It is decompressed if its name ends in .gz.
    evidence : path-like, optional
        An evidence file to condition the model on.

    Returns
    -------
    FactorGraph
        Its factors are grouped by shape, so their order may differ from the file's.

    Raises
    ------
    InputError
        If a file is malformed. The message names the file and the line.
    """
    text = _read_without_comments(path := Path(path))
    if not (header := re.match(r"\s*(MARKOV|BAYES)\b", text, re.IGNORECASE)):
        raise InputError(f"{path}, line 1: a UAI model begins with MARKOV or BAYES")
    reader = _TokenReader(path, "\n" * header.group().count("\n") + text[header.end() :])
    variable_count = reader.read_integer("the number of variables", 1, MAX_STATE_COUNT)
    cardinalities = reader.read_integers(variable_count, "a cardinality", 1, MAX_STATE_COUNT)
    if (state_count := cardinalities.sum()) > MAX_STATE_COUNT:
        raise InputError(
            f"{path} declares {state_count:,} states; the limit is {MAX_STATE_COUNT:,}"
        )
    scope_groups = _read_scopes(reader, variable_count)
    table_positions = _locate_tables(reader, scope_groups, cardinalities)
    reader.check_end()
    logs, stacks, is_bayes = reader.compute_logs(), [], header.group(1).upper() == "BAYES"
    if is_bayes:
        all_scopes = [scope for _, scopes in scope_groups for scope in scopes.tolist()]
        _check_bayes_structure(all_scopes, variable_count, f"{path} is not a Bayesian network")
    for factors, scopes in scope_groups:
        shapes = cardinalities[scopes]
        order = np.lexsort([factors, *shapes.T])
        shape_changes = np.flatnonzero(np.diff(shapes[order], axis=0).any(axis=1))
        for rows in np.split(order, shape_changes + 1):
            shape, positions = shapes[rows[0]].tolist(), table_positions[factors[rows]]
            tables = logs[np.add.outer(positions, np.arange(math.prod(shape)).reshape(shape))]
            stacks.append((factors[rows[0]], scopes[rows], tables))
            if is_bayes:
                _check_row_sums(reader, tables, positions - 1)
    graph = FactorGraph.from_factors(cardinalities, [stack[1:] for stack in sorted(stacks)])
    return graph if evidence is None else graph.given(_read_evidence(Path(evidence), cardinalities))


def _check_bayes_structure(
    scopes: Sequence[Sequence[int]], variable_count: int, prefix: str
) -> None:
    """Check that each variable is last in one scope, and that the graph of parents is acyclic."""
    if not all(scopes):
        raise InputError(f"{prefix}: a table has an empty scope")
    counts = np.bincount([scope[-1] for scope in scopes], minlength=variable_count)
    for variable in np.flatnonzero(counts != 1):
        raise InputError(
            f"{prefix}: variable {variable} is the child in {counts[variable]} tables; "
            "it must be last in exactly one scope"
        )
    try:
        TopologicalSorter({scope[-1]: scope[:-1] for scope in scopes}).prepare()
    except CycleError:
        raise InputError(f"{prefix}: its factors form a directed cycle") from None


def _check_row_sums(reader: _TokenReader, tables: Floats, positions: Ints) -> None:
    """Check that stacked BAYES tables are distributions over their last variable."""
    log_sums = np.logaddexp.reduce(tables.reshape(len(tables), -1, tables.shape[-1]), axis=-1)
    for table, row in np.argwhere(np.abs(log_sums) > ROW_SUM_TOLERANCE):
        reader.raise_error(
            positions[table],
            f"begins a BAYES table whose row {row} sums to "
            f"{math.exp(min(log_sums[table, row], MAX_LOG_POTENTIAL)):.6g}; rows must sum to 1, "
            "with the child last in the scope and varying fastest. For a file from pgmpy's "
            "UAIWriter, use FactorGraph.from_pgmpy on the model. If the tables are potentials, "
            "write MARKOV",
        )


def _read_scopes(reader: _TokenReader, variable_count: int) -> list[tuple[Ints, Ints]]:
    """Read the scopes. Return, for each arity, the factor indices (m,) and scopes (m, arity)."""
    max_arity, position_list = min(variable_count, MAX_ARITY), []
    for factor in range(reader.read_integer("the number of factors", 0, 2**31)):
        position_list.append(position := reader.position)
        arity = reader.values.item(position) if position < len(reader.values) else -1.0
        if not (0 <= arity <= max_arity and arity.is_integer()):  # faster than read_integer
            reader.read_integer(f"the size of scope {factor}", 0, max_arity)  # raises
        reader.advance_position(1 + int(arity), f"scope {factor}")
    positions = np.array(position_list, np.int64)
    arities, groups = reader.values[positions].astype(np.int64), []
    for arity in np.unique(arities).tolist():
        factors = np.flatnonzero(arities == arity)
        slots = positions[factors, None] + np.arange(1, arity + 1)
        scopes = reader.get_integers(
            slots.ravel(), "a variable of scope {}", 0, variable_count - 1, factors.repeat(arity)
        ).reshape(slots.shape)
        for factor in factors[(np.diff(np.sort(scopes)) == 0).any(axis=1)]:
            reader.raise_error(positions[factor], "begins a scope that contains a variable twice")
        groups.append((factors, scopes))
    return groups


def _locate_tables(
    reader: _TokenReader, scope_groups: list[tuple[Ints, Ints]], cardinalities: Ints
) -> Ints:
    """Check the declared table sizes, and return the position of each table's first potential."""
    sizes = np.zeros(sum(len(factors) for factors, _ in scope_groups))
    for factors, scopes in scope_groups:
        sizes[factors] = cardinalities[scopes].prod(axis=1, dtype=float)  # int64 could overflow
    ends = reader.position + (sizes + 1).cumsum()
    starts = np.append(reader.position, ends)[:-1]
    starts = starts[starts < len(reader.values)].astype(np.int64)
    tables = np.arange(len(starts))
    reader.get_integers(starts, "the size of table {}", sizes[tables], sizes[tables], tables)
    truncated_table = ends.searchsorted(len(reader.values), side="right")
    reader.advance_position(int(sizes.sum()) + len(sizes), f"table {truncated_table}")
    return starts + 1


def _read_evidence(path: Path, cardinalities: Ints) -> dict[int, int]:
    """Read a count and that many (variable, state) pairs, after an optional sample count of 1."""
    reader = _TokenReader(path, _read_without_comments(path))
    values = reader.values
    if len(values) > 1 and values[0] == 1 and len(values) == 2 + 2 * values[1]:
        reader.advance_position(1, "the number of samples")
    evidence: dict[int, int] = {}
    for _ in range(reader.read_integer("the number of observations", 0, MAX_STATE_COUNT)):
        variable = reader.read_integer("an observed variable", 0, len(cardinalities) - 1)
        state = reader.read_integer(
            f"a state of variable {variable}", 0, cardinalities[variable] - 1
        )
        if evidence.setdefault(variable, state) != state:
            reader.raise_error(reader.position - 1, f"is a second state for variable {variable}")
    reader.check_end()
    return evidence


def write_uai(graph: FactorGraph, path: PathLike, kind: str = "MARKOV") -> None:
    """Write one graph in the UAI format, atomically.

    Parameters
    ----------
    graph : FactorGraph
        Its names are not written. Evidence from `given` is written as zero potentials.
    path : path-like
        The file is compressed if its name ends in .gz.
    kind : {"MARKOV", "BAYES"}
        "BAYES" requires each variable to be last in one factor, whose rows sum to 1.
    """
    check_choice("kind of UAI model", kind, ["MARKOV", "BAYES"])
    graph.refuse_batch("a UAI file")
    factors = _build_conditional_tables(graph) if kind == "BAYES" else list(graph.factors())
    is_model = partial(_has_content, r"\s*(MARKOV|BAYES)\s.*")
    with write_file_atomically(path, is_model) as staged_path, open_file(staged_path, "wt") as file:
        cardinalities = " ".join(map(str, graph.cardinalities))
        print(kind, len(graph.cardinalities), cardinalities, len(factors), sep="\n", file=file)
        for scope, _ in factors:
            print(len(scope), *scope, file=file)
        for _, table in factors:
            potentials = " ".join(map(_format_potential, table.ravel().tolist()))
            print(f"\n{table.size}\n{potentials}", file=file)


def write_evidence(evidence: Mapping[int, float | None], path: PathLike) -> None:
    """Write evidence in the UAI format, atomically.

    Parameters
    ----------
    evidence : mapping
        From variable index to state index. A state of NaN or None is unobserved and is omitted.
    path : path-like
        The file is compressed if its name ends in .gz.
    """
    states = {key: resolve_state(key, state, (), False) for key, state in evidence.items()}
    pairs = [f"{int(key)} {state}" for key, state in states.items() if state != UNOBSERVED]
    with (
        write_file_atomically(path, partial(_has_content, r"[\d\s]*")) as staged_path,
        open_file(staged_path, "wt") as file,
    ):
        print(len(pairs), *pairs, file=file)


def _has_content(pattern: str, path: Path) -> bool:
    """Test whether an existing file matches `pattern`, and so may be overwritten."""
    try:
        return re.fullmatch(pattern, _read_without_comments(path), re.DOTALL) is not None
    except InputError:
        return False


def _format_potential(score: float) -> str:
    """Format exp(score), also where it is outside float64's range."""
    if abs(score) < MAX_LOG_POTENTIAL or score == -math.inf:
        return repr(math.exp(score))
    if abs(score) > 1e16:
        raise InputError(f"a score of {score:g} is too large to write as a potential")
    return f"{Decimal(score).exp(DECIMAL_CONTEXT):e}"


def _build_conditional_tables(graph: FactorGraph) -> list[tuple[tuple[int, ...], Floats]]:
    """For each variable, sum its unary scores and the one factor in which it is last."""
    conditionals: dict[int, tuple[tuple[int, ...], Floats]] = {}
    for scope, table in graph.factors():
        previous_scope, unary = conditionals.get(scope[-1], (scope[-1:], 0.0))
        if len(previous_scope) > 1:
            raise InputError(f"not a Bayesian network: two factors end in variable {scope[-1]}")
        conditionals[scope[-1]] = scope, table + unary
    for variable, (_, table) in conditionals.items():
        if np.abs(np.logaddexp.reduce(table, axis=-1)).max() > ROW_SUM_TOLERANCE:
            raise InputError(f"not a Bayesian network: variable {variable}'s rows do not sum to 1")
    scopes = [scope for scope, _ in conditionals.values()]
    _check_bayes_structure(scopes, len(scopes), "not a Bayesian network")
    return list(conditionals.values())
