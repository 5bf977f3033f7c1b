"""``--html``: one page that shows a compilation, and how its result ran."""

from .recorder import Recorder, recording

__all__ = ["Recorder", "recording"]
