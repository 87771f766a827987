"""What the gallery's images are made of: a venv on PATH, packages for it, and made-up credentials."""

import hashlib
import io
import json
import platform
import struct
import zipfile

from tests.support.native import for_another_machine, module
from tests.support.native_image import package
from tests.support.wheels import compile_c, linked_extension, tar, wheel

VENV = "/opt/venv"
SITE = f"{VENV}/lib/python3.11/site-packages"
IS_X86 = platform.machine() == "x86_64"

# In pieces, so that no scanner takes them for real ones.
HF_TOKEN = "hf_" + "mAdE1uP2fOr3TeStS4oNlY5nOt6ReAl7xQ"
GITHUB_TOKEN = "ghp_" + "n0tAr3alT0k3nJustF0rTh3T3sts0123456"
PASSWORD = "tr0ub4dor-" + "made-up"
OPAQUE = "9f8e7d6c5b4a" + "3f2e1d0c9b8a7f6e5d4c"
SECRETS = (HF_TOKEN, GITHUB_TOKEN, PASSWORD, OPAQUE)

LOOKS_SECRET = (
    "GPG_KEY=A035C8C19219BA821ECEA86B64E628F8D684696D TOKENIZERS_PARALLELISM=false HF_HUB_DISABLE_IMPLICIT_TOKEN=1 "
    "HF_TOKEN_PATH=/run/secrets/hf PAD_TOKEN=endoftext MAX_TOKENS=4096 API_TOKEN= OPENAI_API_KEY=EMPTY "
    "PYTHON_SHA256=07a4356e912900e61a15cb0949a06c4a05012e213ecd6b4e84d0f67aabbee372 DB_PASSWORD=/run/secrets/db"
)
SCRIPT = '#!/bin/sh\nexec "$@"\n'
UNDEFINED = "_ZN3c1017RegisterOperatorsD1Ev"


def unpacked(*wheels, site=SITE):
    """As an installer leaves them, so that an image needs a COPY and no RUN."""
    files = {}
    for _, content in wheels:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            files |= {f"{site}/{name}": archive.read(name) for name in archive.namelist()}
    return files


def with_files(images, parent, files=None, lines=""):
    """`files` are by their paths in the image."""
    copy = "COPY root /\n" if files else ""
    return images.derive(copy + lines, {f"root{path}": content for path, content in (files or {}).items()}, parent)


def served(images):
    """The other working pattern: a venv that is ready to run, on PATH."""
    lines = f"RUN uv venv -q --no-cache --allow-existing {VENV}\nENV PATH={VENV}/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin UV_CACHE_DIR="
    return with_files(images, images.runtime, unpacked(package("fastmath", module())), lines)


def torch(**build):
    settings = {"cuda": None, "hip": None, **build}
    files = {"torch/__init__.py": "", "torch/version.py": "".join(f"{k} = {v!r}\n" for k, v in settings.items())}
    return wheel("torch", files, "2.9.1")


def for_another_torch():
    return linked_extension("_core", {}, declare=f"extern int {UNDEFINED}();", body=f"{UNDEFINED}()")


def only_warns():
    """As torchvision's image module does."""
    init = "import warnings\ntry:\n    from . import _core\nexcept ImportError as e:\n    warnings.warn(f'Failed to load image Python extension: {e}')\n"
    noise = "import sys\nprint('starting up\\n' * 2000, file=sys.stderr)\n"
    return wheel("vision", {"vision/__init__.py": init + noise, "vision/_core.abi3.so": for_another_torch()})


def writes_at_home():
    return package("cacher", module(), before="import os\nos.makedirs(os.path.expanduser('~/.cache/cacher'), exist_ok=True)")  # fmt: skip


def asks_its_name():
    return package("asker", module(), before="import getpass\ngetpass.getuser()")


def built_on(cpu, *flags):
    """What GCC 12 records under -g -march=native, less most of the flags. The tests' compiler is not GCC."""
    said = f"GNU C17 12.2.0 -march={cpu} -mmmx -msse4.2 {' '.join(flags)} -mno-xop --param=l1-cache-size=48 -g -O2"
    return module(device=(".GCC.command.line", said.encode()))


def marked(level):
    """With the note that `ld -z x86-64-v4` writes."""
    note = struct.pack("<III4sIII4x", 4, 16, 5, b"GNU", 0xC0008002, 4, 1 << (level - 1))
    return module(device=(".note.gnu.propertx", note)).replace(b".note.gnu.propertx", b".note.gnu.property")


def with_loader(path):
    """A file whose ELF header names this loader."""
    return compile_c(f'__attribute__((section(".interp"), used)) const char loader[] = "{path}";')


def holding(images, *wheels, files=None, lines=""):
    return with_files(images, served(images), {**unpacked(*wheels), **(files or {})}, lines)


def for_another_platform(images):
    """Loaded and not built, since no builder here can run its steps."""
    name, layer = images.name("platform"), tar({"usr/bin/python3": for_another_machine(module())})
    config = {
        "os": "linux",
        "architecture": "arm64" if IS_X86 else "amd64",
        "config": {"Labels": dict([images.label.split("=")])},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [f"{name}:latest"], "Layers": ["layer.tar"]}]
    archive = {"manifest.json": json.dumps(manifest), "config.json": json.dumps(config), "layer.tar": layer}
    images.client.images.load(tar(archive))
    return name
