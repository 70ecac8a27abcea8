"""A whole paper's analysis, written to a folder."""

import hashlib
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from circpymc.analysis.latent_signals import signal_table
from circpymc.analysis.participant_estimates import estimate_table
from circpymc.assembly.model import Model
from circpymc.data.study import Study
from circpymc.errors import ConvergenceWarning
from circpymc.inference.fit import fit, prepare
from circpymc.inference.load import load
from circpymc.inference.result import Fit
from circpymc.models.agents import AGENTS, CHAPTER_AGENTS
from circpymc.models.specification import unsuitable
from circpymc.plots.style import to_bytes
from circpymc.progress import progress_bar
from circpymc.reporting.folder import Folder, file_stem, open_folder
from circpymc.reporting.report import TITLE, render
from circpymc.reporting.sections import Contents
from circpymc.reporting.tables import to_csv
from circpymc.sampling.sample import bytes_on_disk
from circpymc.validation.compare import compare
from circpymc.validation.runner import fingerprint
from circpymc.validation.sbc import sbc

_BEST_KEPT = 2


def analyze(
    study: Study,
    out: Path,
    *,
    agents: Sequence[str] = (),
    sbc_replicates: int = 0,
    overwrite: bool = False,
    seed: int | None = None,
    cores: int | None = None,
    progressbar: bool = True,
    **arguments: Any,
) -> Contents:
    """Fit the chapter's agents pooled, and the best two and any in `agents` at the other levels too."""
    candidates = [*dict.fromkeys([*(name for name in CHAPTER_AGENTS if not unsuitable(AGENTS[name], study)), *agents])]
    levels = ["group"] * (len(study.groups) > 1) + ["hierarchical"] * (len(study.participants) > len(study.groups))
    # Building the largest models first finds any bad request before the folder is touched.
    largest = [prepare(study, name, ["pooled", *levels][-1], cores=cores, **arguments) for name in candidates]
    size = 8 * (_BEST_KEPT + len(agents)) * max(bytes_on_disk(model, settings) // 8 for model, settings in largest)
    settings = {
        "data": fingerprint(
            *study.observed.values(),
            study.participant.codes,
            study.group.codes,
            study.rows,
            *(v for each in study.evidence.values() for v in each.arrays.values()),
        ),
        "labels": hashlib.sha256(repr((study.participants.tolist(), study.groups.tolist())).encode()).hexdigest(),
        "columns": study.columns.to_json(),
        "arguments": arguments,
    }
    with open_folder(out, settings, seed, overwrite=overwrite, size=size + 20_000_000) as folder:
        running: dict[str, Any] = {"seed": folder.seed, "cores": cores, "progressbar": progressbar}

        def fitted(agent: str, level: str) -> Fit:
            name = f"fits/{agent}-{level}.nc"
            if folder.has(name):
                saved = load(
                    folder.unfinished / name
                )  # It holds only the model's columns, and the tables need the trials' ids.
                return replace(saved, model=Model(saved.specification, study))
            result = fit(study, agent, level, **running, **arguments)
            result.save(folder.unfinished / name)
            folder.add(name)
            return result

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The findings begin with it.
            pooled = {name: fitted(name, "pooled") for name in candidates}
            ranked = [name for name in compare(pooled).table.index if pooled[name].state]
            chosen = dict.fromkeys([*ranked[:_BEST_KEPT], *(name for name in agents if name in ranked)])
            fits = [*pooled.values(), *(fitted(name, level) for name in chosen for level in levels)]
            contents = Contents({each.name: each for each in fits})
        if sbc_replicates:
            tested = next(each for each in contents.ranked.values() if each.state)
            checkpoint = folder.unfinished / "checkpoints" / f"sbc-{sbc_replicates}"
            contents.calibrations.append(sbc(tested, replicates=sbc_replicates, checkpoint=checkpoint, **running))
        with progress_bar("Report", progressbar) as progress:
            progress.stage("checks and figures")
            _write(folder, contents)
        folder.publish()
        return contents


def _write(folder: Folder, contents: Contents) -> None:
    sections, best = contents.sections(), contents.best
    page, images = render(contents, sections, TITLE)
    items = [item for each in sections.values() for item in each]
    tables = {item.title: item.table for item in items if item.table is not None}
    tables |= {f"Levels beside {each.fits['hierarchical'].name}": each.table for each in contents.levels}
    tables |= {
        "Comparison by participant": contents.comparison.by_participant,
        f"Latent signals of {best.name}": signal_table(best, None).rename_axis("row"),
    }
    for name, each in contents.featured.items():
        if any(quantity.kind == "participant" for quantity in each.model.quantities):
            tables[f"Participant estimates of {name}"] = estimate_table(each, 0.9)
    for title, table in tables.items():
        folder.add(f"tables/{file_stem(title)}.csv", to_csv(table))
    for item in items:
        if item.figure is not None:
            item.figure.set_layout_engine("none")  # It was laid out for the PNG, which is the slow part.
            folder.add(f"figures/{file_stem(item.title)}.png", images[item.title])
            folder.add(f"figures/{file_stem(item.title)}.pdf", to_bytes(item.figure, "pdf", 300))
    folder.add("report.html", page.encode())
