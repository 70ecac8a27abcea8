"""Running a program in NumPy, over many draws at once."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from circpymc.accelerator.inputs import Arrays, Key
from circpymc.accelerator.operations import PRIMITIVES
from circpymc.accelerator.program import Program
from circpymc.accelerator.recurrence import recur, whole_sequences


def run(program: Program, arrays: Arrays, rows: np.ndarray | None = None) -> list[np.ndarray]:
    """Compute a program's outputs.

    Parameters
    ----------
    program : Program
    arrays : dict of Key to ndarray
        Of shape (axis,) for data and (axis, *draws) for parameters. Draws broadcast.
    rows : ndarray, optional
        Positions on the outputs' axis. Only what they depend on is computed, on every axis.

    Returns
    -------
    list of ndarray
        Each of shape (rows, *draws), where any dimension that it does not vary along has length 1.
    """
    runner = _Runner(program, arrays)
    with np.errstate(all="ignore"):
        return runner.compute(program.outputs, rows)


@lru_cache(maxsize=256)
def _last_reads(program: Program) -> dict[int, list[int]]:
    """The vectors that are spent after each step. Freeing them lets later ones reuse warm memory."""
    steps, spent = program.steps, defaultdict(list)
    last = {arg: i for i, step in enumerate(steps) for arg in step.args}
    shared = {arg for step in steps if step.op not in PRIMITIVES for arg in step.args}
    for arg in last.keys() - shared - set(program.outputs):
        if steps[arg].axis is not None:
            spent[last[arg]].append(arg)
    return spent


class _Runner:
    def __init__(self, program: Program, arrays: Arrays) -> None:
        self.steps, self.arrays = program.steps, {**arrays, **program.constants}
        self.ndim = max((array.ndim for array in arrays.values()), default=1)
        self.lengths = program.lengths(arrays)
        self._last_read_by = _last_reads(program)
        self._results: dict[bytes | None, dict[int, np.ndarray]] = {}
        self._states: dict[tuple[int, bytes], list[np.ndarray]] = {}

    def compute(self, wanted: Sequence[int], rows: np.ndarray | None) -> list[np.ndarray]:
        results = self._results.setdefault(None if rows is None else rows.tobytes(), {})
        needed, pending = set(), list(wanted)
        while pending:
            i = pending.pop()
            if i not in results and i not in needed:
                needed.add(i)
                pending.extend(self.steps[i].args if self.steps[i].op in PRIMITIVES and self._is_local(i, rows) else ())
        for i in sorted(needed):
            results[i] = self._step(i, rows, results) if self._is_local(i, rows) else self.compute([i], None)[0]
            for arg in self._last_read_by.get(i, ()):
                results.pop(arg, None)
        return [results[i] for i in wanted]

    def _is_local(self, i: int, rows: np.ndarray | None) -> bool:
        """Scalars are the same for any rows, so they are computed once, with the whole axes."""
        return rows is None or self.steps[i].axis is not None

    def _step(self, i: int, rows: np.ndarray | None, results: dict[int, np.ndarray]) -> np.ndarray:
        op, args, axis, detail = self.steps[i]
        if op == "constant":
            return np.full((1,) * self.ndim, detail)
        if op == "real":
            array = np.asarray(self.arrays[detail] if rows is None else self.arrays[detail][rows], float)
            return array.reshape(array.shape + (1,) * (self.ndim - array.ndim))
        if op == "gather":
            index = self._index(args[1])
            positions, inverse = np.unique(index if rows is None else index[rows], return_inverse=True)
            return self._spread(args[0], positions)[inverse]
        if op == "state":
            return self._state(args[0], detail, rows)
        if op == "sum":
            return self._spread(args[0], np.arange(self.lengths[detail])).sum(axis=0, keepdims=True)
        if op == "scatter":
            return self._scatter(
                args[0], self._index(args[1]), np.arange(self.lengths[str(axis)]) if rows is None else rows
            )
        return PRIMITIVES[op](*(results[arg] for arg in args))

    def _state(self, i: int, which: int, rows: np.ndarray | None) -> np.ndarray:
        _, args, _, (inner, reverse) = self.steps[i]
        counts = self._index(args[0])
        counts, positions = (counts, np.arange(counts.sum())) if rows is None else whole_sequences(counts, rows)

        def advance(entering: list[np.ndarray], given: list[np.ndarray]) -> list[np.ndarray]:
            parts = {"entering": entering, "given": given}
            return run(inner, {Key(kind, str(j)): each for kind in parts for j, each in enumerate(parts[kind])})

        if (key := (i, positions.tobytes())) not in self._states:
            given = [self._spread(arg, positions) for arg in args[1:]]
            self._states[key] = recur(advance, len(inner.outputs), counts, given, reverse=reverse)
        return self._states[key][which][slice(None) if rows is None else np.searchsorted(positions, rows)]

    def _index(self, i: int) -> np.ndarray:
        step = self.steps[i]
        return np.array([int(step.detail)]) if step.op == "constant" else self.arrays[step.detail]

    def _spread(self, i: int, rows: np.ndarray) -> np.ndarray:
        (values,) = self.compute([i], rows)
        return np.broadcast_to(values, (len(rows), *values.shape[1:]))

    def _scatter(self, i: int, index: np.ndarray, rows: np.ndarray) -> np.ndarray:
        targets, inverse = np.unique(rows, return_inverse=True)
        entries = np.flatnonzero(np.isin(index, targets))
        entries = entries[np.argsort(index[entries], kind="stable")]
        values = self._spread(i, entries)
        reached, starts = np.unique(index[entries], return_index=True)
        totals = np.zeros((len(targets), *values.shape[1:]))
        if len(entries):
            totals[np.searchsorted(targets, reached)] = np.add.reduceat(values, starts, axis=0)
        return totals[inverse]
