"""The faults of an image that a boot meets, on any target."""

from collections.abc import Sequence

from harness.model.errors import ImageFault


def no_python() -> ImageFault:
    return ImageFault(
        "the image has no Python 3.8 or later that starts",
        "Python 3.8 or later",
        "install Python in the final stage, or copy the builder's interpreter into it",
        code="python.missing",
        subject="python3",
    )


def swallowed_by(entrypoint: Sequence[str], said: str) -> ImageFault:
    words = " ".join(entrypoint)[:200]
    return ImageFault(
        f"the entrypoint did not run its arguments: {words}",
        "an entrypoint that runs the command",
        'end the entrypoint with exec "$@", or drop `container.entrypoint: keep`',
        said,
        code="boot.entrypoint",
        subject=words,
    )
