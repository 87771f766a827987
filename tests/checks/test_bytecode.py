"""What `imports` says of missing bytecode."""

import re

import pytest

from harness.checks.python.imports.bytecode import advice
from harness.targets.answers import Compiled

SOURCE = "".join(f"def f{number}(a, b):\n    return [a * b + {number} for _ in range(3)]\n" for number in range(2000))
CHECKS = """
    - {id: first, kind: imports, modules: heavy.one}
    - {id: second, kind: imports, modules: [heavy.one, heavy.two]}
"""


@pytest.fixture(scope="module")
def uncompiled(images):
    files = {"heavy/__init__.py": "", "heavy/one.py": SOURCE, "heavy/two.py": SOURCE, "heavy/old.py": "print 'a'"}
    return images.build(f"FROM {images.base}\nCOPY heavy /app/heavy\nENV PYTHONPATH=/app", files)


def test_compiling_is_timed_and_the_advised_line_ends_it(harness, images, uncompiled):
    run = harness.qualify(uncompiled, CHECKS).expect(0)
    first, second = (run[name]["facts"]["bytecode"] for name in ("first", "second"))
    assert 0 < first["saves_seconds"] <= run["first"]["work_seconds"]
    assert (second["compiled"], second["folders"]) == (3, ["/app"])  # with what the first left compiled
    line = re.search("RUN .*", advice([Compiled(folder="/app", modules=3, seconds=5)], 6, "python3"))[0]
    twin = harness.qualify(images.build(f"FROM {uncompiled}\n{line}"), CHECKS).expect(0)["second"]
    assert (twin["facts"]["bytecode"], twin["hint"]) == ({"compiled": 0, "saves_seconds": 0, "folders": []}, None)


@pytest.mark.parametrize(("saving", "whole", "is_said"), [(0.9, 1, False), (3, 60, False), (3, 5, True)])
def test_only_a_saving_that_matters_is_advice(saving, whole, is_said):
    said = advice([Compiled(folder="/venv/site-packages", modules=9, seconds=saving)], whole, "python")
    assert bool(said) == is_said
    assert not said or ("would save about 3s" in said and "UV_COMPILE_BYTECODE=1" in said)


def test_folder_within_another_is_not_named_again():
    compiled = [Compiled(folder=f"/site-packages{inner}", modules=1, seconds=5) for inner in ("/vendored", "")]
    assert advice(compiled, 12, "python").endswith("or add RUN python -m compileall -qq /site-packages || true")
