"""Opens a file in one of our own formats: a scenario, a plan, a policy or pod settings."""

from pathlib import Path

from harness.documents.document import Document, DocumentError, Value
from harness.documents.yaml_loader import load_yaml
from harness.model.errors import InputError


def read_document(path: Path) -> Document:
    try:
        return load_yaml(path)
    except DocumentError as error:
        raise InputError(str(error)) from None


def top_level(document: Document, what: str, version: str, first_key: str) -> dict[str, Value]:
    """The version is judged first: a later format's keys would otherwise all read as mistakes."""
    data = document.data
    if not isinstance(data, dict):
        found = "it is empty" if data is None else "it is not a mapping"
        fix = f"begin with `version: {version}` and `{first_key}:`"
        raise InputError(document.describe((), f"not a {what}: {found}"), fix)
    if (written := data.get("version", version)) not in (version, f"{version}.0"):
        cause = f"this release reads version {version}, not {written}"
        raise InputError(document.describe(("version",), cause), "upgrade gpu-image-harness, or fix `version`")
    return {**data, "version": version} if "version" in data else data
