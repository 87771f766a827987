"""What a clean-up found and did. `--json` prints it."""

from typing import Literal

from pydantic import Field

from harness.model.report import Problem, Record


class Item(Record):
    kind: Literal["container", "volume", "pod", "job", "conversion", "image"]
    name: str
    run: str | None = None  # converted images belong to none
    status: Literal["removed", "planned", "kept", "failed"]
    reason: str


class Place(Record):
    target: str  # as --target names it
    namespace: str | None = None
    items: tuple[Item, ...] = ()
    error: Problem | None = None


class Cleaned(Record):
    version: Literal[1] = Field(default=1, alias="schema")
    gate: Literal["clean"] = "clean"
    dry_run: bool = False
    places: tuple[Place, ...] = ()

    @property
    def exit_code(self) -> int:
        if any(item.status == "failed" for place in self.places for item in place.items):
            return 1
        return 2 if any(place.error for place in self.places) else 0
