"""Talks to Modal through its own client, in a child process.

That client has no time limit, keeps threads, and writes its own messages. A process can be ended, and its output
dropped.
"""

import os
from dataclasses import dataclass
from typing import Literal

from harness.model.child import Send
from harness.model.secrets import Secrets

APP = "harness-prewarm"  # Modal builds an image only for an app
Step = Literal["connect", "secret", "build"]


@dataclass(frozen=True)
class Done:
    image_id: str | None  # None in a dry run


@dataclass(frozen=True)
class Refused:
    error: str  # the name of the exception's class
    message: str


def build(send: Send, pinned: str, secret_name: str | None, dry_run: bool) -> int:
    """Sends each Step as it begins, and then Done or Refused."""
    secrets = Secrets()
    secrets.add_named(os.environ)
    try:
        import modal
        from modal.config import config

        secrets.add_named({name: value for name, value in config.to_dict().items() if isinstance(value, str)})
        send("connect")
        app = modal.Client.from_env().hello() if dry_run else modal.App.lookup(APP, create_if_missing=True)
        secret = None
        if secret_name:
            send("secret")
            secret = modal.Secret.from_name(secret_name).hydrate()
        if not dry_run:
            send("build")
        send(Done(None if dry_run else modal.Image.from_registry(pinned, secret).build(app).object_id))
    except Exception as error:
        send(Refused(type(error).__name__, secrets.mask(str(error))))
    return 0
