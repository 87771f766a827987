import pytest

from tests.support.venvs import Venv, checks_of, editable, found_by, image_of, install_editable, script, with_commands
from tests.support.wheels import wheel

OLD_CORE = wheel("core", {"core/__init__.py": "old = 1"}, "1.0")
NEW_CORE = wheel("core", {"core/__init__.py": "old = new = 1"}, "2.0")
USES_NEW = "from core import new"
FINDER = {
    "__editable__.mapped.pth": "import __editable___mapped_finder",
    "__editable___mapped_finder.py": """
import importlib.util, sys
MAPPING = {'tool': '/src/mapped/lib'}
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py') if name in MAPPING else None
sys.meta_path.append(Finder)
""",
}
GUARDED = """
import typing
try:
    import ujson
except ImportError:
    pass
if typing.TYPE_CHECKING:
    import pandas
def export():
    import pyarrow
"""


def client(code, requires="core>=2"):
    return wheel("client", {"client/__init__.py": code}, requires=[requires])


def with_plugins(how_many):
    names = [f"cli.plugin{n}" for n in range(how_many)]
    files = {
        "cli/__init__.py": "",
        "cli/main.py": "from cli.loading import run",
        "cli/loading.py": f"def run():\n    __import__({names}[0])",
        **{name.replace(".", "/") + ".py": USES_NEW for name in names},
    }
    return with_commands("cli", files, script("go", "cli.main:run"), requires=["core>=2"])


def own(name, source, **more):
    return Venv(
        then=install_editable(name),
        files=editable(
            name, {f"src/{name}/{path}": text for path, text in {"__init__.py": "", **source}.items()}, **more
        ),
    )


VENVS = {
    "met": Venv(NEW_CORE, client(USES_NEW), wheel("odd", {"odd.py": ""}, "1.0rc1", ["pywin32; sys_platform == 'win32'", "lxml; extra == 'xml'"])),
    "harmless": Venv(OLD_CORE, client("import core")),
    "harmful": Venv(OLD_CORE, client(USES_NEW)),
    "absent": Venv(client("import core")),
    "absent-unused": Venv(client("")),
    "wants-a-setting": Venv(OLD_CORE, client("import os; os.environ['CLIENT_URL']")),
    "command": Venv(OLD_CORE, with_commands("cli", {"cli/__init__.py": "", "cli/main.py": USES_NEW}, script("go", "cli.main:run"), requires=["core>=2"])),
    "command-wants-extra": Venv(OLD_CORE, with_commands("cli", {"cli/__init__.py": "", "cli/main.py": "import rich"}, script("go", "cli.main:run"), requires=["core>=2"])),
    "script": Venv(OLD_CORE, wheel("aws", {"aws/__init__.py": "", "aws/driver.py": USES_NEW, "aws-1.0.data/scripts/aws": "#!python\nimport sys\nimport aws.driver\n"}, requires=["core==2.0"])),
    "plugin": Venv(OLD_CORE, with_plugins(1)),
    "back-ends": Venv(OLD_CORE, with_plugins(6)),
    "other-build": Venv(wheel("vision-headless", {"vision.py": ""}), client("import vision", "vision")),
    "twins": Venv(wheel("cv-a", {"cv/__init__.py": "a = 1"}), wheel("cv-b", {"cv/__init__.py": "b = 1"})),
    "broken-twins": Venv(wheel("cv-a", {"cv/__init__.py": "from cv.core import a", "cv/core.py": "a = 1"}), wheel("cv-b", {"cv/core.py": "b = 1"})),
    "namespace": Venv(*(wheel(f"ns-{n}", {"ns/__init__.py": f"# {n}", f"ns/{n}.py": "", "tests/test_it.py": n, "build_backend.py": n}) for n in "ab")),
    "no-pth": Venv(wheel("dsl", {"dsl.pth": "dsl_home/packages\n", "dsl_home/packages/lang/__init__.py": ""}), then="rm dsl.pth"),
    "editable": own("fine", {"io.py": GUARDED, "tests/test_io.py": "import hypothesis", "plot.py": "import matplotlib"}, requires=["matplotlib; extra == 'plot'"]),
    "no-source": Venv(then=f"{install_editable('gone')} && rm -r /src/gone/src", files=editable("gone", {"src/gone/__init__.py": ""})),
    "finder": Venv(then=install_editable("mapped"), files=editable("mapped", {"lib/__init__.py": "", "lib/extra.py": "import yaml"}, hook=FINDER)),
    "unreached": own("idle", {"tokens.py": "import sentencepiece", "launch.py": "from idle import tokens"}),
    "reached": own("served", {"tokens.py": "import sentencepiece", "main.py": "from . import tokens"}, commands=script("serve", "served.main:run")),
    "in-main": own("lazy", {"main.py": "def run():\n    import uvicorn"}, commands=script("serve", "lazy.main:run")),
    "by-cmd": own("web", {"app.py": "import flask"}),
    "own-path": own("hack", {"vendor/helper.py": "", "use.py": "import sys\nsys.path.append('/src/hack/src/hack/vendor')\nimport helper"}),
    "bad-command": own("typo", {"main.py": "1 / 0"}, commands=script("serve", "typo.main:run")),
    "empty": Venv(),
}  # fmt: skip

CONFLICT, UNDECLARED = "packages.conflict", "packages.undeclared-import"
# id: venv, further keys, findings, words
CASES = {
    "met": ("met", {"versions": {"Core": ">=2,<3", "client": "1.0", "odd": "*"}, "absent": "torch"}, [], "3 packages; 3 versions as expected; 1 absent"),
    "version": ("met", {"versions": {"core": "<2"}}, [("error", "packages.version", "core")], "core is 2.0, expected <2"),
    "missing": ("met", {"versions": {"cores": "*"}}, [("error", "packages.missing", "cores")], "did you mean 'core'"),
    "unwanted": ("met", {"absent": ["CORE"]}, [("error", "packages.unwanted", "core")], "core 2.0 is installed"),
    "harmless": ("harmless", {}, [("warning", CONFLICT, "client")], "client 1.0 requires core>=2, but core 1.0 is installed"),
    "harmful": ("harmful", {}, [("error", CONFLICT, "client")], "core 1.0 is installed, and import client fails: ImportError"),
    "unasked": ("harmful", {"consistent": False, "absent": "torch"}, [], "2 packages; 1 absent"),
    "absent": ("absent", {}, [("error", CONFLICT, "client")], "requires core>=2, but it is not installed"),
    "absent-unused": ("absent-unused", {}, [("warning", CONFLICT, "client")], "nothing was seen to break"),
    "wants-a-setting": ("wants-a-setting", {}, [("warning", CONFLICT, "client")], "nothing was seen to break"),
    "command": ("command", {}, [("error", CONFLICT, "cli")], "its command go fails"),
    "command-wants-extra": ("command-wants-extra", {}, [("warning", CONFLICT, "cli")], "nothing was seen to break"),
    "script": ("script", {}, [("error", CONFLICT, "aws")], "requires core==2.0, but core 1.0 is installed, and its command aws fails"),
    "plugin": ("plugin", {}, [("error", CONFLICT, "cli")], "its command go fails: ImportError: cannot import name 'new'"),
    "back-ends": ("back-ends", {}, [("warning", CONFLICT, "cli")], "nothing was seen to break"),
    "other-build": ("other-build", {}, [], "their requirements are met"),
    "twins": ("twins", {}, [("warning", "packages.overwritten", "cv-a")], "cv/__init__.py, which is from cv-b"),
    "broken-twins": ("broken-twins", {}, [("error", "packages.overwritten", "cv-a")], "overwrite each other's code, and import cv fails"),
    "namespace": ("namespace", {}, [], "none overwrites another"),
    "no-pth": ("no-pth", {}, [("error", "packages.missing-pth", "dsl")], "has lost dsl.pth"),
    "editable": ("editable", {}, [], "1 package"),
    "no-source": ("no-source", {}, [("error", "packages.missing-source", "gone")], "its source is not at /src/gone/src"),
    "finder": ("finder", {}, [("warning", UNDECLARED, "yaml")], "tool.extra imports yaml"),
    "unreached": ("unreached", {}, [("warning", UNDECLARED, "sentencepiece")], "/src/idle/src/idle/tokens.py:1"),
    "reached": ("reached", {}, [("error", UNDECLARED, "sentencepiece")], "the command serve reaches it"),
    "in-main": ("in-main", {}, [("error", UNDECLARED, "uvicorn")], "main.py:2"),
    "by-cmd": ("by-cmd", {}, [("error", UNDECLARED, "flask")], "the image's command reaches it"),
    "own-path": ("own-path", {}, [], "1 package"),
    "bad-command": ("bad-command", {}, [("error", "packages.entry-point", "serve")], "ZeroDivisionError"),
    "empty": ("empty", {"absent": "torch"}, [], "has no package to check"),
}  # fmt: skip


@pytest.fixture(scope="module")
def run(module_harness, images):
    image = image_of(images, VENVS, 'CMD ["gunicorn", "web.app:app"]')
    return module_harness.qualify(image, checks_of("packages", CASES)).expect(1)


@pytest.mark.parametrize("name", CASES)
def test_case(run, name):
    _, _, findings, words = CASES[name]
    assert found_by(run, name) == findings
    assert words in run.says(name)


def test_an_empty_environment_proves_no_absence(run):
    assert run.statuses["empty"] == "skipped"


def test_the_report_lists_what_is_installed(run):
    assert run["met"]["facts"]["installed"] == {"client": "1.0", "core": "2.0", "odd": "1.0rc1"}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ("versions: {torch: newest}", "is not a version specifier"),
        ("absent: ['torch*']", "is not a distribution's name"),
        ("absent: ['torch==2']", "is not a distribution's name"),
        ("consistent: false", "needs `versions` or `absent`"),
    ],
)
def test_keys_that_could_prove_nothing_are_refused(harness, keys, words):
    assert words in harness.local(f"- {{kind: packages, {keys}}}").expect(2).stderr
