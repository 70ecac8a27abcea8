"""Groups and parameters in a clinician's words."""

import numpy as np

from circpymc.data.study import Study

# For each kind of parameter: what it is, and what those with more and with less of it do.
_KINDS = {
    "w": ("weight of {source}", "gave more weight to {source}", "gave less weight to {source}"),
    "alpha": ("overcounting of {source}", "overcounted {source} more", "overcounted {source} less"),
    "beta": ("coefficient of {source}", "were moved more by {source}", "were moved less by {source}"),
    "v": ("weight of {source}", "gave more weight to {source}", "gave less weight to {source}"),
    "confidence": (
        "effect of the confidence of {source}",
        "heeded the confidence of {source} more",
        "heeded the confidence of {source} less",
    ),
    "bias": ("lean towards {red}", "leaned more towards {red}", "leaned less towards {red}"),
    "intercept": ("lean towards {red}", "leaned more towards {red}", "leaned less towards {red}"),
    "lapse": ("rate of guessing", "guessed more often", "guessed less often"),
    "inverse_temperature": ("consistency", "chose more consistently", "chose less consistently"),
    "sigma": ("noise in ratings", "gave noisier ratings", "gave less noisy ratings"),
    "midpoint": (
        "share of ratings left at the midpoint",
        "left more ratings at the midpoint",
        "left fewer ratings at the midpoint",
    ),
    "non_decision_time": (
        "time outside the decision",
        "spent longer outside the decision",
        "spent less time outside the decision",
    ),
    "boundary": ("caution", "were more cautious", "were less cautious"),
}
_UNDERCOUNTING = ("counting of {source}", "undercounted {source} less", "undercounted {source} more")


def people_of(study: Study, group: object) -> str:
    """A group as the subject of a sentence: "patients", or "the control group"."""
    label = study.labels.group(group)
    if len(label) == 1:
        return f"group {label}"
    return label if label.endswith("s") or label.startswith("group ") else f"the {label} group"


def capitalised(text: str) -> str:
    """Text with its first letter raised and the others as they are."""
    return text[:1].upper() + text[1:]


def joined(words: list[str], conjunction: str = "and") -> str:
    """'a, b and c'."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def parameter_noun(study: Study, name: str) -> str:
    """As in 'overcounting of the advisers (alpha_social)'."""
    words = _words(study, name, None)
    return name if words is None else f"{words[0]} ({name})"


def parameter_verb(study: Study, name: str, is_higher: bool, draws: np.ndarray | None) -> str:
    """As in 'overcounted the advisers more'. `draws` are those of the parameter's typical values."""
    words = _words(study, name, draws)
    return f"had a {'higher' if is_higher else 'lower'} {name}" if words is None else words[1 if is_higher else 2]


def _words(study: Study, name: str, draws: np.ndarray | None) -> list[str] | None:
    kind, _, role = name.partition("_")
    kind, source = (kind, study.labels.source(role)) if role in study.roles else (name, "")
    if kind not in _KINDS or ("{source}" in _KINDS[kind][0]) != bool(source):
        return None
    is_under = kind == "alpha" and draws is not None and np.median(draws, axis=-1).max() < 1
    templates = _UNDERCOUNTING if is_under else _KINDS[kind]
    return [each.format(source=source, red=study.labels.options[1]) for each in templates]
