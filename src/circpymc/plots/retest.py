"""People's values at one visit against another."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from circpymc.analysis.retest import Retest
from circpymc.plots import style
from circpymc.plots.naming import Names, chosen, readable


def retest(result: Retest, *, parameters: str | Sequence[str] | None = None, ax: style.Where = None) -> Figure:
    """Draw each participant's estimate at one visit against that at another, with the population's correlation.

    Parameters
    ----------
    result : Retest
        From `circpymc.analysis.retest`.
    parameters : str or list of str, optional
        Which to draw. By default, all.
    ax : Axes or list of Axes, optional
        Your own, one for each parameter and pair of visits.

    Returns
    -------
    Figure

    Examples
    --------
    >>> cp.plots.retest(cp.analysis.retest(fit, by="condition"))
    """
    table, names = style.expect(result, Retest, "analysis.retest").table, Names(result)
    table = table[table["parameter"].isin(chosen(parameters, table["parameter"]))]
    parts = table.groupby(["parameter", "first", "second"], sort=False)
    figure, axes = style.panels(len(parts), size=(3.2, 3.3), ax=ax)
    for panel, ((parameter, first, second), rows) in zip(axes, parts, strict=True):
        own = result.estimates[result.estimates["parameter"] == parameter]
        one, other = (own[own[result.by] == visit] for visit in (first, second))
        both = one.merge(other, on=["participant", "group"])
        for code, group in enumerate(result.study.groups):
            people = both[both["group"] == group]
            shade: style.Look = {"color": style.colour(code), "alpha": 0.2, "linewidth": 0.8}
            panel.hlines(people["median_y"], people["lower_x"], people["upper_x"], **shade)
            panel.vlines(people["median_x"], people["lower_y"], people["upper_y"], **shade)
            panel.plot(people["median_x"], people["median_y"], linestyle="", markersize=4, **style.look(code))
        ends = [own["lower"].min(), own["upper"].max()]
        panel.plot(ends, ends, color=style.LIGHT, zorder=0)
        if style.spans_decades(own[["lower", "upper"]]):
            style.log_axis(panel, "x")
            style.log_axis(panel, "y")
        found = [
            f"{'' if row.group == '' else f'{names.group(row.group)}: '}r = {row.median:.2f} "
            f"({row.lower:.2f} to {row.upper:.2f})"
            for row in rows.itertuples()
        ]
        style.label(panel, "\n".join([readable(parameter), *found]), f"{result.by} {first}", f"{result.by} {second}")
    title = f"{result.name}: retest, {result.prob:.0%} intervals"
    return style.finish(figure, title, names.legend(result.study.groups), converged=result.converged, ax=ax)
