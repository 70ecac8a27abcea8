"""What a report says about a set of fits."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from circpymc import plots
from circpymc.analysis.compare_levels import LevelComparison, at_level, compare_levels, is_true_to_level, same_design
from circpymc.analysis.contrasts import contrast_table, grouped_parameters
from circpymc.analysis.describe import describe
from circpymc.analysis.effects import covariates, effects
from circpymc.analysis.marginal_effects import marginal_effects
from circpymc.data.text import group_name
from circpymc.inference.result import Fit
from circpymc.validation.compare import Comparison, compare
from circpymc.validation.ppc import ppc
from circpymc.validation.sbc import Calibration
from circpymc.validation.sensitivity import sensitivity

_PROB = 0.9


class Item(NamedTuple):
    """A titled part of a section. A `Figure` and a `table` are also saved under their titles."""

    title: str
    text: str = ""
    table: pd.DataFrame | None = None
    figure: Figure | None = None
    is_folded: bool = False


@dataclass
class Contents:
    """Everything that was run on some fits, of which the `featured` ones are described in full."""

    fits: dict[str, Fit]
    calibrations: list[Calibration] = field(default_factory=list)
    levels: list[LevelComparison] = field(init=False)
    comparison: Comparison = field(init=False)

    def __post_init__(self) -> None:
        ranked = compare(self.fits).table.index
        self.levels = list(self._compare_levels(ranked))
        for fit in (fit for each in self.levels for fit in each.fits.values() if fit not in self.fits.values()):
            self.fits[fit.name + "'" * sum(name.startswith(fit.name) for name in self.fits)] = fit
        self.comparison = compare(self.fits)

    @property
    def best(self) -> Fit:
        """The fit that predicts best."""
        return self.fits[self.comparison.best]

    @property
    def claimed(self) -> Fit:
        """The fit on which claims about groups rest: one that lets people differ, whichever predicts best."""
        return self.levels[0].fits["hierarchical"] if self.levels else self.best

    @property
    def featured(self) -> dict[str, Fit]:
        """The fits that are described in full."""
        return {self._name_of(fit): fit for fit in (self.best, self.claimed)}

    @property
    def ranked(self) -> dict[str, Fit]:
        """The fits, best first."""
        return {name: self.fits[name] for name in self.comparison.table.index}

    def _compare_levels(self, ranked: pd.Index) -> Iterator[LevelComparison]:
        """For each model that has group values, its three levels. Any that is missing is fitted."""
        used: list[Fit] = []
        for fit in sorted(
            (self.fits[name] for name in ranked), key=lambda each: each.specification.level != "hierarchical"
        ):
            study, level = fit.study, fit.specification.level
            can_differ = len(study.participants) > len(study.groups) and level in ("group", "hierarchical")
            if fit in used or not (can_differ and is_true_to_level(fit) and grouped_parameters(fit.model)):
                continue
            family = {each.specification.level: each for each in self.fits.values() if _is_same_model(fit, each)} | {
                level: fit
            }
            used += family.values()
            yield compare_levels(list(family.values()), progressbar=False)

    def findings(self) -> list[str]:
        """The main results, in plain sentences."""
        found = [f"The study has {self.best.study.description}."]
        if len(self.fits) > 1:
            found.append(self.comparison.verdict)
        if grouped_parameters(self.claimed.model):
            found += _contrast_sentences(self._name_of(self.claimed), contrast_table(self.claimed, None, _PROB))
        found += [each.verdict for each in self.levels[:1]]
        if covariates(self.best.model):
            found.append(effects(self.best).verdict)
        featured = self.featured.values()
        found += [ppc(fit).verdict for fit in featured]
        found += [sensitivity(fit).verdict for fit in featured if fit.state]
        found += [each.verdict for each in self.calibrations]
        return found + list(dict.fromkeys(note for fit in featured for note in fit.notes))

    def sections(self) -> dict[str, list[Item]]:
        """The body of the report, under its headings."""
        makers: Mapping[str, Callable[[], Iterator[Item]]] = {
            "Data": self._data,
            "Convergence": self._convergence,
            "Model comparison": self._comparison,
            "Estimates": self._estimates,
            "Contrasts across levels": self._contrasts,
            "Predictive checks": self._predictive,
            "Prior sensitivity": self._sensitivity,
            "Calibration": lambda: (
                Item(f"SBC of {each.name}", each.verdict, each.table, plots.sbc(each)) for each in self.calibrations
            ),
        }
        return {heading: items for heading, make in makers.items() if (items := list(make()))}

    def _name_of(self, fit: Fit) -> str:
        return next(name for name, each in self.fits.items() if each is fit)

    def _data(self) -> Iterator[Item]:
        found = describe(self.best.study)
        yield Item("Descriptives", found.verdict, found.table, plots.descriptives(found))
        yield Item("Participants", table=found.participants, is_folded=True)

    def _convergence(self) -> Iterator[Item]:
        rows = {
            name: {
                "converged": fit.converged,
                "r_hat": fit.convergence.table["r_hat"].max(),
                "ess_bulk": fit.convergence.table["ess_bulk"].min(),
                "ess_tail": fit.convergence.table["ess_tail"].min(),
                "divergences": fit.convergence.divergences,
                "e_bfmi": fit.convergence.bfmi,
            }
            for name, fit in self.ranked.items()
        }
        table = pd.DataFrame.from_dict(rows, "index").rename_axis("model")
        yield Item(
            "Convergence", "The worst value of each fit. A model without parameters is exact, and has none.", table
        )

    def _comparison(self) -> Iterator[Item]:
        found = self.comparison
        yield Item(
            "Comparison by LOO", found.verdict, found.table, plots.comparison(found) if len(self.fits) > 1 else None
        )
        if len(self.fits) > 1 and len(self.best.study.groups) > 1:
            yield Item("Comparison by group", table=found.by_group, is_folded=True)

    def _estimates(self) -> Iterator[Item]:
        for name, fit in self.ranked.items():
            facts = "\n".join(
                f"{heading}: {text}"
                for heading, text in fit.facts().items()
                if heading in ("Options", "Priors", "Sampling")
            )
            if fit.state:
                figure = plots.posteriors(fit) if name in self.featured else None
                yield Item(
                    f"Estimates of {name}",
                    f"Intervals hold {_PROB:.0%}.\n{facts}",
                    fit.summary(_PROB),
                    figure,
                    name not in self.featured,
                )
        for name, fit in self.featured.items():
            if fit.model.structure.effects:
                yield Item(f"Shrinkage under {name}", figure=plots.participants(fit))
        name, best = self.comparison.best, self.best
        if covariates(best.model):
            slopes = effects(best)
            yield Item(
                f"Effects under {name}",
                slopes.verdict,
                slopes.table,
                None if slopes.curves.empty else plots.effects(slopes),
            )
        marginal = marginal_effects(best)
        yield Item(f"Marginal effects under {name}", marginal.verdict, marginal.table, plots.marginal_effects(marginal))

    def _contrasts(self) -> Iterator[Item]:
        for each in self.levels:
            name = self._name_of(each.fits["hierarchical"])
            yield Item(f"Levels beside {name}", each.verdict, each.brief(), plots.levels(each))
        for name, fit in self.ranked.items():
            if grouped_parameters(fit.model):
                yield Item(
                    f"Contrasts of {name}",
                    table=contrast_table(fit, None, _PROB).drop(columns=["group", "reference"]),
                    is_folded=name not in self.featured,
                )

    def _predictive(self) -> Iterator[Item]:
        for name, fit in self.ranked.items():
            check = ppc(fit)
            title = f"Predictive check of {name}"
            if name in self.featured:
                yield Item(title, check.verdict, check.table, plots.ppc(check))
                yield Item(f"Psychometric curves of {name}", figure=plots.psychometric(check, "group"))
            else:
                yield Item(title, check.verdict, check.table, is_folded=True)

    def _sensitivity(self) -> Iterator[Item]:
        for name, fit in self.ranked.items():
            if fit.state:
                found = sensitivity(fit)
                yield Item(
                    f"Sensitivity of {name}",
                    found.verdict,
                    found.table,
                    plots.sensitivity(found) if name in self.featured else None,
                    name not in self.featured,
                )


def _is_same_model(fit: Fit, other: Fit) -> bool:
    level = other.specification.level
    mine, theirs = (at_level(each.specification.arguments(), level) for each in (fit, other))
    return level != "individual" and is_true_to_level(other) and mine == theirs and same_design(fit.study, other.study)


def _contrast_sentences(name: str, contrasts: pd.DataFrame) -> list[str]:
    """Every contrast of two groups; of more groups, only the clear ones."""
    if contrasts["contrast"].nunique() == 1:
        return [_contrast_sentence(name, row) for _, row in contrasts.iterrows()]
    clear = contrasts[(contrasts["lower"] > 0) | (contrasts["upper"] < 0)]
    tally = (
        f"Under {name}, {len(clear)} of {len(contrasts)} contrasts have a {_PROB:.0%} interval that excludes zero. "
        f"With no true differences, up to about {(1 - _PROB) * len(contrasts):.0f} would by chance."
    )
    return [tally, *(_contrast_sentence(name, row) for _, row in clear.iterrows())]


def _contrast_sentence(name: str, row: pd.Series) -> str:
    group, reference = group_name(row["group"]), group_name(row["reference"])
    numbers = f"difference {row['median']:.3g}, {_PROB:.0%} interval {row['lower']:.3g} to {row['upper']:.3g}"
    if row["lower"] > 0 or row["upper"] < 0:
        return (
            f"Under {name}, {row['parameter']} is {'higher' if row['median'] > 0 else 'lower'} in {group} than in "
            f"{reference} ({numbers})."
        )
    return f"Under {name}, {row['parameter']} does not clearly differ between {group} and {reference} ({numbers})."
