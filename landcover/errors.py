"""Mistakes that a user can mend. Each message names the cause and the remedy."""


class LandcoverError(Exception):
    """Base of every error that the command line shows as one message, with no traceback."""


class InputError(LandcoverError):
    """A scene, label file, table or map is missing, unreadable, ambiguous or past a limit."""


class OutputError(LandcoverError):
    """A result cannot be written where it was asked for."""


class ConfigError(LandcoverError):
    """A setting is unknown or has a bad value."""


class ModelError(LandcoverError):
    """A model is damaged, or does not suit the scene."""


class TrainingError(LandcoverError):
    """The labelled samples cannot train a classifier."""
