"""Values for each trial."""

import numpy as np
import pandas as pd

from circpymc.data.table import find_column
from circpymc.inference import prediction
from circpymc.inference.result import Fit, as_fit, warn_if_unconverged


def latent_signals(fit: Fit, *, prob: float | None = None) -> pd.DataFrame:
    """Give each trial's belief and each source's part in it, for use as regressors.

    For a log-odds agent the contributions are the terms that add up to the belief. For any other,
    a contribution is the belief minus what it would be if that source were silent.

    Parameters
    ----------
    fit : Fit
    prob : float, optional
        Add intervals of this mass.

    Returns
    -------
    DataFrame
        Indexed like your rows, with posterior means: ``<source>_contribution`` and ``belief`` in
        log-odds for red, and what `Fit.predict` gives.
    """
    table = signal_table(as_fit(fit), prob)
    warn_if_unconverged(fit)
    return table


def signal_table(fit: Fit, prob: float | None) -> pd.DataFrame:
    """`latent_signals`, for callers that report convergence themselves."""
    study, target = fit.study, prediction.Target(fit.study, fit.model.collapse(), fit.state)
    who = {"participant": np.asarray(study.participant), "group": np.asarray(study.group)}
    if study.columns.trial is not None:
        who["trial"] = study.frame[find_column(study.frame, study.columns.trial)].to_numpy()
    parts = [prediction.summarise(fit.model, target, what, prob, fit.run.cores) for what in ("signals", "expected")]
    return pd.DataFrame(who | {name: column.to_numpy() for part in parts for name, column in part.items()}, study.index)
