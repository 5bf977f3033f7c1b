"""The failures that a user can cause. Any other exception is a fault in Lamina."""

from collections.abc import Iterable


class LaminaError(Exception):
    """The base of every error whose message is meant for the user."""


class InvalidModelError(LaminaError):
    """The model or IR is missing, damaged or breaks a rule."""


class UnsupportedError(LaminaError):
    """The model is valid, but uses something that Lamina cannot compile."""


class InputError(LaminaError):
    """The arrays given to a model do not suit it."""


class DeviceError(LaminaError):
    """The device is missing or cannot run the code."""


class OptionError(LaminaError, ValueError):
    """An option, a pipeline or an extension is unknown, or has a wrong value."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown name: the nearest known one, if any is near."""
    from difflib import get_close_matches  # Every start would pay for it.

    nearest = get_close_matches(name, list(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def require_known_version(what: str, version: int, newest: int) -> None:
    """``what`` names the stored thing, with its place."""
    if version > newest:
        raise UnsupportedError(
            f"{what} has format version {version}, and this Lamina reads up to {newest}: "
            "upgrade Lamina"
        )
