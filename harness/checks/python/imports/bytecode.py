"""What missing bytecode cost the imports, and when that is worth saying."""

import shlex
from collections.abc import Sequence
from typing import Any

from harness.model.units import count, format_duration
from harness.targets.answers import Compiled

_LEAST_SECONDS, _LEAST_SHARE = 1, 0.2
_MOST_FOLDERS = 3
_WORTH_NAMING = 0.05  # of the saving


def facts(compiled: Sequence[Compiled]) -> dict[str, Any]:
    return {
        "compiled": sum(each.modules for each in compiled),
        "saves_seconds": round(sum(each.seconds for each in compiled), 3),
        "folders": [each.folder for each in compiled[:_MOST_FOLDERS]],
    }


def advice(compiled: Sequence[Compiled], seconds: float, python: str) -> str | None:
    saving, modules = sum(each.seconds for each in compiled), sum(each.modules for each in compiled)
    if saving < max(_LEAST_SECONDS, _LEAST_SHARE * seconds):
        return None
    folders = [each.folder for each in compiled[:_MOST_FOLDERS] if each.seconds >= _WORTH_NAMING * saving]
    folders = [folder for folder in folders if not any(folder.startswith(f"{outer}/") for outer in folders)]
    # compileall exits 1 for a file that is not valid Python, and real packages ship some.
    fix = f"RUN {shlex.join([python, '-m', 'compileall', '-qq', *folders])} || true"
    if folders and all(folder.endswith("-packages") for folder in folders):
        fix = f"install with UV_COMPILE_BYTECODE=1, or add {fix}"
    return (
        f"bytecode for {count(modules, 'module')} would save about {format_duration(saving)} of importing "
        f"in each new container: {fix}"
    )
