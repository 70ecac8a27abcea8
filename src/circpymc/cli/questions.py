"""The commands that put questions to a saved fit."""

COMMANDS = ()
