"""The errors that users see. Each message is one line: the place, what was found, and the remedy."""


class EqdiscError(Exception):
    """Base of every error that eqdisc raises on purpose."""


class InputError(EqdiscError, ValueError):
    """A file, array, formula or option cannot be used as given."""


class FitError(EqdiscError, RuntimeError):
    """Training ended without a model that can be reported."""
