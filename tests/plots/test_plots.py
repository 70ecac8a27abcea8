import io
import warnings
from dataclasses import replace

import matplotlib
import matplotlib.pyplot
import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

import circpymc as cp
from circpymc import planning, plots, validation
from circpymc.plots.naming import readable
from tests.support import HOSTILE, IN_PROCESS, QUIET, small_study, with_covariates

FEW = {"replicates": 3, **IN_PROCESS}
# Mathtext would fail on the last of these, so a figure that draws has kept it as text.
GROUPS = [*HOSTILE, r"$\nonsense$"]


@pytest.fixture(scope="module")
def fit():
    trials = with_covariates(small_study(6, repetitions=1))
    trials = trials.assign(
        group=np.array(GROUPS)[trials.participant % 4], participant="$p_" + trials.participant.astype(str) + "$"
    )
    return cp.fit(
        trials, "weighted_bayes", formulas={"w_self": "0 + group + symptoms + condition + (1 | participant)"}, **QUIET
    )


PLOTS = {
    "descriptives": lambda fit: [fit.study],
    "design": lambda fit: [fit.study],
    "jardri": lambda fit: [],
    "psychometric": lambda fit: [fit, "participant"],
    "posteriors": lambda fit: [fit],
    "contrasts": lambda fit: [fit],
    "levels": lambda fit: [cp.compare_levels(fit, progressbar=False)],
    "participants": lambda fit: [fit],
    "marginal_effects": lambda fit: [fit],
    "effects": lambda fit: [fit],
    "comparison": lambda fit: [cp.compare({GROUPS[-1]: fit, "other": cp.fit(fit.study, "sba")})],
    "loo": lambda fit: [fit],
    "new_people": lambda fit: [validation.loo_participants(fit, cores=1, progressbar=False)],
    "profiles": lambda fit: [fit],
    "ppc": lambda fit: [fit],
    "sbc": lambda fit: [cp.sbc(fit, **FEW)],
    "recovery": lambda fit: [validation.recovery(fit, **FEW)],
    "sensitivity": lambda fit: [fit],
    "model_recovery": lambda fit: [planning.model_recovery(models=["sba", "pba"], **FEW)],
    "power": lambda fit: [planning.power(fit, "w_social", groups=GROUPS[2:], **FEW)],
    "false_positives": lambda fit: [planning.false_positives(fit, levels=["group"], **FEW)],
    "reliability": lambda fit: [planning.reliability(fit, trials=[35, 70], **FEW)],
    "information": lambda fit: [planning.information(fit, draws=20, seed=1)],
    "model_selection": lambda fit: [planning.model_selection(fit.study, ["sba", "pba"], **IN_PROCESS)],
}


def test_plots_take_an_index_of_participants_and_arvizs_own_loo(fit):
    assert len(plots.psychometric(fit, "participant", participants=fit.study.participants[:2]).axes) == 2
    result = replace(cp.loo(fit), influence_pareto_k=None)
    np.testing.assert_array_equal(plots.loo(result).axes[0].lines[0].get_ydata(), result.pareto_k)


def test_every_plot_is_tested():
    assert set(PLOTS) == set(plots.__all__)


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_draws_keeps_labels_as_text_and_changes_no_global_state(fit, name):
    arguments, before = PLOTS[name](fit), dict(matplotlib.rcParams)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        figure = getattr(plots, name)(*arguments)
        figure.savefig(io.BytesIO(), format="png", dpi=30)
    assert isinstance(figure, Figure)
    assert all(axes.has_data() for axes in figure.axes)
    assert not any(text.get_parse_math() for text in figure.findobj(Text) if "$" in text.get_text())
    assert dict(matplotlib.rcParams) == before
    assert not matplotlib.pyplot.get_fignums()


def test_the_psychometric_points_are_the_observed_rates(trials, fitted, level):
    panel = plots.psychometric(fitted("ci_loops", level)).axes[0]
    points = np.array([line.get_ydata() for line in panel.lines if line.get_linestyle() == "None"])
    np.testing.assert_allclose(points, trials.pivot_table("choice", "k_social", "k_self"))


def test_labels_are_readable():
    assert [
        readable(each)
        for each in ("alpha_self[1]", "w_social_sd", "correlation[w_self ~ alpha_self]", "non_decision_time")
    ] == ["α_self, group 1", "SD of w_social", "r(w_self, α_self)", "non decision time"]


def test_the_wrong_result_is_refused(fitted):
    with pytest.raises(cp.InputError, match="result of sbc"):
        plots.sbc(fitted())
