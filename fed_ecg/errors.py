"""The one kind of error that users are meant to see."""


class FedEcgError(Exception):
    """A failure whose message names the cause and the remedy."""
