import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
eval "$(harness --show-completion)"
try() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _harness_completion harness; echo "${COMPREPLY[@]}"; }
try harness qua
try harness qualify --gpu re
try harness init --fr
"""


def test_bash_completes_commands_options_and_choices():
    env = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    ran = subprocess.run(["bash", "--norc", "-c", SCRIPT], capture_output=True, text=True, env=env, timeout=300)
    assert ran.stdout.split() == ["qualify", "require", "--from-cst", "--from-goss"], ran.stderr
