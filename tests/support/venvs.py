"""One image with a venv for each case, so that a single build and a single run serve many tests."""

import json

from tests.support.wheels import source_tree, wheel

SITE = "lib/python3.11/site-packages"


class Venv:
    """`wheels` are installed in turn with no regard for requirements, as from an index. `then` runs in its site."""

    def __init__(self, *wheels, then="", files=None):
        self.wheels, self.then, self.files = wheels, then, files or {}


def script(name, target):
    return f"[console_scripts]\n{name} = {target}\n"


def with_commands(name, files, commands, version="1.0", requires=()):
    return wheel(name, {**files, f"{name}-{version}.dist-info/entry_points.txt": commands}, version, requires)


def editable(name, source, commands="", requires=(), hook=None):
    """A venv that holds /src/NAME as an editable install, made by a build backend. `hook` is what it installs."""
    _, plain = wheel(name, {f"{name}.py": ""})
    _, content = with_commands(name, hook or {f"_{name}.pth": f"/src/{name}/src\n"}, commands, requires=requires)
    tree = source_tree(name)
    tree["backend.py"] = tree["backend.py"].replace(repr(plain), repr(content))
    return {f"src/{name}/{path}": text for path, text in {**tree, **source}.items()}


def install_editable(name):
    return f"uv pip install -q --no-cache --no-deps --no-index -e /src/{name}"


def image_of(images, venvs, lines=""):
    files, steps = {}, ["set -e", "export UV_NO_CACHE=1"]
    for name, venv in venvs.items():
        steps += [f"uv venv -q /venvs/{name}", f"export VIRTUAL_ENV=/venvs/{name}"]
        files |= {f"root/{path}": content for path, content in venv.files.items()}
        for filename, content in venv.wheels:
            files[f"root/wheels/{name}/{filename}"] = content
            wanted = "==".join(filename.split("-")[:2])
            steps.append(f"uv pip install -q --no-deps --no-index --find-links /wheels/{name} {wanted}")
        steps += [f"cd /venvs/{name}/{SITE}", venv.then, "cd /"]
    files["root/install"] = "\n".join(steps)
    return images.build(f"FROM {images.runtime}\nCOPY root /\nRUN sh /install && rm -rf /wheels\n{lines}", files)


def checks_of(kind, cases):
    """`cases` maps an id to its venv and its further keys."""
    return "\n".join(
        "- " + json.dumps({"id": name, "kind": kind, "python": f"/venvs/{venv}", **keys})
        for name, (venv, keys, *_) in cases.items()
    )


def found_by(run, check_id):
    return [(problem["severity"], problem["code"], problem["subject"]) for problem in run[check_id]["problems"]]
