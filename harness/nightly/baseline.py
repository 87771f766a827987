"""Picks a job's baseline: its report on the image that is promoted now, or else the last one that qualified."""

from dataclasses import dataclass

from harness.history.observation import Series
from harness.history.store import History
from harness.model.request import Baseline
from harness.registry.client import resolve
from harness.registry.connection import Settings
from harness.registry.errors import NotFound, RegistryError
from harness.registry.reference import parse_reference


@dataclass(frozen=True)
class Source:
    history: History
    series: Series
    promoted_to: str | None
    settings: Settings

    def baseline(self) -> Baseline:
        """The tag is asked, and not our own record, since `promote` may have moved it or rolled it back."""
        origin = "the last run that qualified"
        try:
            if (digests := self._promoted()) and (report := self.history.last_qualified(self.series, digests)):
                return Baseline(report, f"the run promoted to {self.promoted_to}", is_automatic=True)
        except RegistryError as error:
            origin += f", since the promoted one is not known: {error.message}"
        return Baseline(self.history.last_qualified(self.series), origin, is_automatic=True)

    def _promoted(self) -> list[str]:
        if not self.promoted_to:
            return []
        try:
            contents = resolve(parse_reference(self.promoted_to), self.settings)
        except NotFound:
            return []
        return [*(each.digest for each in contents.manifests), *(each.config_digest for each in contents.images)]
