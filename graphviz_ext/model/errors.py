"""The roots of our own errors and warnings."""


class Error(Exception):
    """Something that graphviz_ext was asked and cannot do. The message names the cause."""


class GraphWarning(UserWarning):
    """A result is plainer or shorter than asked for. The message names the cause."""
