"""Levels: ready formulas for how every parameter varies between people."""

LEVELS = {
    "pooled": "1",
    "group": "0 + group",
    "hierarchical": "0 + group + (1 | participant)",
    "individual": "0 + participant",
}


def default_level(participants: int) -> str:
    """The level that a study gets unless it asks for another."""
    return "hierarchical" if participants > 1 else "pooled"
