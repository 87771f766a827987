"""Has Modal build the pinned digest into its image cache, and judges how that ends."""

import os
import re
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

from harness.model.child import Child
from harness.model.errors import HarnessError
from harness.model.units import format_duration, format_status, listing, shortened
from harness.prewarm.image import Image
from harness.prewarm.modal_client import Done, Refused, build
from harness.prewarm.record import Node

CONTEXT, NODE = "modal", "image-cache"
_PLATFORM = "linux/amd64"
_GRACE_SECONDS = 1
_INSTALL = "install harness with its `modal` extra, as in: pip install '.[modal]'"
_FIXES = {
    "AuthError": "run `modal token new`, or set MODAL_TOKEN_ID and MODAL_TOKEN_SECRET",
    "ConnectionError": "check this machine's network and proxy, and MODAL_SERVER_URL",
    "ModuleNotFoundError": _INSTALL,
}
_SECRET_FIX = "make it with `modal secret create`, with the keys REGISTRY_USERNAME and REGISTRY_PASSWORD"
_DENIED = re.compile(r"unauthorized|denied|forbidden|authenticat|\b40[13]\b", re.IGNORECASE)


@dataclass(frozen=True)
class ModalCache:
    seconds: float
    secret: str | None = None  # the name of a secret on Modal, whose values never come here

    def warm(self, pin: Callable[[], Image], dry_run: bool) -> Node:
        """Raises if Modal could not be used. A build that fails is the node's outcome."""
        if not find_spec("modal"):
            raise HarnessError("Modal's client is not installed", _INSTALL)
        image = pin()
        if not image.runs_on(_PLATFORM):
            reason = f"takes {_PLATFORM}, and the image is for {listing(image.platforms)}"
            return Node(name=NODE, status="skipped", reason=reason, fix=f"build the image for {_PLATFORM} too")
        started = time.monotonic()
        step, ending = self._ask(image, dry_run)
        seconds = round(time.monotonic() - started, 3)
        if isinstance(ending, Done):
            if dry_run:
                return Node(name=NODE, status="planned")
            return Node(name=NODE, status="warmed", seconds=seconds, digest=image.digest, image_id=ending.image_id)
        if ending is None:
            limit = format_duration(self.seconds)
            if step != "build":
                raise HarnessError(f"Modal did not answer within {limit}", _FIXES["ConnectionError"])
            fix = "raise --timeout; Modal may go on building meanwhile"
            return Node(name=NODE, status="failed", seconds=seconds, reason=f"was not built within {limit}", fix=fix)
        said = shortened(" ".join(ending.message.split()) or ending.error, 600)
        if ending.error == "ImageBuildError":
            login = "name a secret that may pull the image, with --modal-secret" if _DENIED.search(said) else None
            return Node(name=NODE, status="failed", seconds=seconds, reason=said, fix=login)
        lacks_secret = step == "secret" and ending.error == "NotFoundError"
        raise HarnessError(f"could not use Modal: {said}", _SECRET_FIX if lacks_secret else _FIXES.get(ending.error))

    def _ask(self, image: Image, dry_run: bool) -> tuple[str | None, Done | Refused | None]:
        """The last step that it began, and its answer: None if the time ran out."""
        deadline, step = time.monotonic() + self.seconds, None
        with open(os.devnull, "wb") as nowhere:  # its logs may hold tokens
            function = f"{build.__module__}:{build.__name__}"
            child = Child(function, image.pinned, self.secret, dry_run, grace=_GRACE_SECONDS, output=nowhere)
        timer = threading.Timer(self.seconds, child.ask_to_stop)
        timer.daemon = True
        timer.start()
        try:
            for event in child.events():
                if isinstance(event, Done | Refused):
                    return step, event
                step = event
        finally:
            timer.cancel()
            status = child.stop()
        if time.monotonic() < deadline:
            raise HarnessError(f"Modal's client ended with {format_status(status)}, and gave no answer")
        return step, None
