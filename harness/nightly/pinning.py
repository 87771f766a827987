"""Resolves each of a plan's tags once, so that every job of the night is about one image."""

from dataclasses import dataclass

from harness.image.engine import Engine
from harness.image.pin import is_in_its_registry
from harness.image.pin import pin as pin_local
from harness.model.errors import HarnessError
from harness.model.report import Subject
from harness.nightly.plan import PlanImage
from harness.nightly.wording import in_plan_terms
from harness.registry.client import resolve
from harness.registry.connection import Settings
from harness.registry.errors import NotFound, RegistryError
from harness.registry.reference import is_image_id, is_short_name, parse_reference


@dataclass(frozen=True)
class Pin:
    name: str  # repository@digest, or the ID of an image that only the engine has
    subject: Subject
    note: str | None = None
    download: int | None = None


def pin(image: PlanImage, engine: Engine | None, settings: Settings) -> Pin:
    """The registry is asked even if the engine has the tag: its copy may be last night's."""
    text = image.image
    inspected = engine.inspect_image(text) if engine and (image.pull != "always" or is_image_id(text)) else None
    local = pin_local(engine, text, inspected).subject if engine and inspected else None
    if is_image_id(text) or image.pull == "never":
        if local is None:
            where = "in the engine" if engine else "without an engine, or a target that uses one"
            raise HarnessError(f"no such image {where}: {text}", "list the engine's images with: docker images")
        return _by_digest(local)
    reference = parse_reference(text)
    if local and reference.digest:
        return _by_digest(local)
    if local and is_short_name(text):
        if local.digest is None:
            return Pin(str(local.id), local)
        if local.digest == local.id:  # the containerd image store gives one to what was only built, too
            return Pin(str(local.id), local, f"the engine's {text} was qualified; `pull: always` would ask Docker Hub")
    try:
        contents = resolve(reference, settings)
    except RegistryError as error:
        # A copy that came from the registry is not a new build: its tag has expired there, or was withdrawn.
        if engine and local and isinstance(error, NotFound) and not _was_in_registry(engine, local):
            return Pin(str(local.id), local, f"{text} is not in its registry, so the engine's own copy was qualified")
        fixes = (in_plan_terms(error.fix), "`pull: never` would qualify the engine's copy" if local else None)
        raise HarnessError(error.message, "; ".join(filter(None, fixes)) or None, error.detail) from None
    mine = contents.image_for(f"linux/{engine.architecture}") if engine else None
    subject = Subject(reference=text, repository=reference.repository, digest=contents.digest)
    if mine:
        told = {"config_digest": mine.config_digest, "manifest_digest": mine.digest, "platform": mine.platform}
        subject = subject.model_copy(update=told)
    note = None
    if local and not local.digest:
        note = f"the engine has a {text} that was never pushed; the registry's was qualified (see `pull: never`)"
    return Pin(f"{reference.repository}@{contents.digest}", subject, note, mine.size if mine else None)


def _was_in_registry(engine: Engine, local: Subject) -> bool:
    if engine.has_containerd_store:
        return is_in_its_registry(engine, str(local.reference), str(local.digest))
    return bool(local.digest)


def _by_digest(local: Subject) -> Pin:
    """Where it has one of a registry's, so that clusters can pull it too."""
    text = str(local.reference)
    if local.digest and (local.repository or "@" in text):
        return Pin(f"{parse_reference(text).repository}@{local.digest}", local)
    return Pin(str(local.id), local)
