"""Running nutpie's NUTS on a compiled kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import nutpie
import pyarrow
from nutpie.compile_pymc import CompiledPyMCModel

from circpymc.accelerator.kernel import BoundKernel, position_copier
from circpymc.errors import SamplingError
from circpymc.sampling.settings import Run

# nutpie's names, and ArviZ's for the same statistics.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "depth": "tree_depth",
    "mean_tree_accept": "acceptance_rate",
    "logp": "lp",
}
_POLL_SECONDS = 0.1


class Chains(NamedTuple):
    """The draws that are kept, as (length, chains × draws), and the statistics of all after warm-up."""

    values: Any
    statistics: dict[str, np.ndarray]


def run_nuts(
    kernel: BoundKernel,
    start: Callable[[np.random.Generator], np.ndarray],
    run: Run,
    advance: Callable[[float], None],
    depth: int | None = None,
) -> Chains:
    """Sample positions, calling `advance` with the share of the work that is done.

    With a `depth`, every trajectory has that many doublings, whether or not it turns.
    """
    # nutpie's mindepth alone biases the draws: it checks later subtrees for U-turns, but not the first.
    lengths = {} if depth is None else {"mindepth": depth, "maxdepth": depth}
    tune, draws, chains = run.tune, run.draws * run.thin, run.chains
    done = [0.0]

    def note_progress(progress: list[Any]) -> None:
        done[0] = sum(chain.finished_draws for chain in progress) / (chains * (tune + draws))

    try:
        sampler = nutpie.sample(
            _as_nutpie_model(kernel, start),
            tune=tune,
            draws=draws,
            chains=chains,
            cores=run.cores,
            seed=run.seed,
            target_accept=run.target_accept,
            progress_bar=False,
            progress_callback=note_progress,
            return_raw_trace=True,
            blocking=False,
            **lengths,
        )
        positions, statistics = _wait(sampler, lambda: advance(done[0])).get_arrow_trace()
    except RuntimeError as error:
        raise SamplingError(
            "The sampler could not run: it found no values that make these responses possible. Check any "
            f"fixed values, priors and custom agent against the data. ({str(error).splitlines()[0]})"
        ) from error

    def after_warmup(batch: Any, name: str) -> Any:
        return pyarrow.array(batch.column(name)).slice(tune)

    values = np.empty((kernel.size, chains, run.draws))
    for chain, batch in enumerate(positions):
        values[:, chain] = after_warmup(batch, "position").flatten().to_numpy().reshape(draws, -1)[:: run.thin].T
    every = {
        ours: np.stack([after_warmup(batch, theirs).to_numpy(False) for batch in statistics])
        for theirs, ours in STATISTICS.items()
    }
    return Chains(values.reshape(kernel.size, -1), every)


def _wait(sampler: Any, tick: Callable[[], None]) -> Any:
    """nutpie's own blocking call swallows Ctrl-C and returns half a trace."""
    try:
        while True:
            try:
                return sampler.wait(timeout=_POLL_SECONDS)
            except TimeoutError:
                tick()
    except KeyboardInterrupt:
        sampler.cancel()
        raise


def _as_nutpie_model(kernel: BoundKernel, start: Callable[[np.random.Generator], np.ndarray]) -> CompiledPyMCModel:
    """nutpie's record of a compiled model, which takes any pair of C functions."""
    return CompiledPyMCModel(
        compiled_logp_func=kernel.function,
        compiled_expand_func=position_copier(),
        initial_point_func=lambda seed: start(np.random.default_rng(seed)),
        user_data=kernel.table,
        n_expanded=kernel.size,
        shape_info=(["position"], [slice(0, kernel.size)], [(kernel.size,)]),
        _n_dim=kernel.size,
        _shapes={"position": (kernel.size,)},
        _coords={},
        dims={},
        shared_data={},
        shared_var_keys={},
        logp_func=kernel,
        expand_func=None,
    )
