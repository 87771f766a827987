"""Extensions built for another torch or NumPy, where the package only warns of it and goes on without them."""

import re
from collections.abc import Iterator, Sequence

from harness.model.report import Finding
from harness.model.units import shortened

_TORCH = "lock the release of it that was built for this torch, or rebuild it with --no-build-isolation"
_NUMPY = "lock a release of it that was built for this NumPy, or lock the NumPy that it was built for"
_SIGNS = {
    r"compiled using NumPy \S+ cannot be run|compiled against (API|ABI) version|_ARRAY_API not found"
    r"|Failed to initialize NumPy: (?!No module)|numpy\.\w+ size changed": ("another NumPy", _NUMPY),
    r"incompatible torch version|xFormers was built for|operator torchvision::\w+ does not exist"
    r"|undefined symbol: _ZN?K?(2at|3c10|5torch)": ("another torch", _TORCH),
    r"undefined symbol: ": ("another release of a library that it links", "rebuild it against the locked versions"),
}
TELLING = "|".join(_SIGNS)


def problems(lines: Sequence[tuple[str, str]]) -> Iterator[Finding]:
    """`lines` were printed, each while the module beside it was loading."""
    told = set()
    for module, line in lines:
        for pattern, (other, fix) in _SIGNS.items():
            if re.search(pattern, line):
                if (module, other) not in told:
                    told.add((module, other))
                    yield Finding(
                        code="imports.abi-mismatch",
                        subject=module,
                        summary=f"{module} loads, but warns of an extension that is built for {other}",
                        expected="every extension loads: without it, the package is slow or fails at first use",
                        found=shortened(line.strip(), 500),
                        fix=fix,
                    )
                break
