"""What each pass did to the text of the module."""

from __future__ import annotations

from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from ...dialects.settings import completed_stage
from .printing import SteadyText


class Edit(NamedTuple):
    """``lines`` take the place of the old ones from ``start`` up to ``end``."""

    start: int
    end: int
    lines: list[str]


@dataclass
class PassRecord:
    name: str
    spec: str
    stage: str = ""
    seconds: float = 0.0
    operations: int | None = None
    """How many it left. Nothing, if it failed."""
    edits: list[Edit] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


class History:
    """The first record is the input, as one edit of an empty text."""

    def __init__(self, module: ModuleOp) -> None:
        self.records = [PassRecord("input", "", completed_stage(module))]
        self._module, self._text = module, SteadyText()
        self._lines: list[str] = []
        self._stage = completed_stage(module)
        self.close(0.0)

    @property
    def is_in_pass(self) -> bool:
        return self.records[-1].operations is None

    def open(self, name: str, spec: str) -> None:
        self.note_stage()
        self.records.append(PassRecord(name, spec))

    def close(self, seconds: float) -> None:
        record, lines = self.records[-1], self._text.lines(self._module)
        record.seconds, record.edits = seconds, _edits(self._lines, lines)
        record.operations = sum(1 for _ in self._module.walk()) - 1
        self._lines = lines

    def note_stage(self) -> None:
        """A pass is known to have been part of a stage once the module has completed that."""
        if (stage := completed_stage(self._module)) != self._stage:
            self._stage = stage
            for record in self.records:
                record.stage = record.stage or stage


def _edits(old: list[str], new: list[str]) -> list[Edit]:
    if old == new:
        return []
    changes = SequenceMatcher(None, old, new).get_opcodes()
    return [Edit(a, b, new[c:d]) for kind, a, b, c, d in changes if kind != "equal"]
