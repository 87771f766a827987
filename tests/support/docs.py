"""The pages of the manual, their sections, and the scenarios that they show."""

import re
import subprocess

import pytest

from tests.support.sharing import ROOT

PAGES = ["README.md", *sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("docs/**/*.md"))]


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(path):
    """As GitHub makes them from the headings."""
    titles = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def section(page, title):
    """The text under that heading, with its subsections."""
    heading = re.search(rf"^(#+) {re.escape(title)}\n", text := prose(ROOT / page), re.MULTILINE)
    assert heading, f"{page} has no section '{title}'"
    return re.split(rf"^#{{1,{len(heading[1])}}} ", text[heading.end() :], maxsplit=1, flags=re.MULTILINE)[0]


def scenarios_in(*pages):
    return [
        pytest.param(example, id=f"{page}-{number}")
        for page in pages
        for number, example in enumerate(
            re.findall(r"```yaml\n(version: 1\n.*?)```", (ROOT / page).read_text(), re.DOTALL), 1
        )
    ]


def save_example(folder, example):
    """As a file in the checkout's scenarios/ folder would see the world."""
    (folder / "images").symlink_to(ROOT / "images")
    (folder / "scenarios").mkdir()
    (path := folder / "scenarios/example.yaml").write_text(example)
    return path


def follow(page, folder, env, prefix=()):
    """Runs each `sh` block of a page in order, and holds it to the output that the page shows for it, if any.

    Every command must succeed, or else exit as its comment says.
    """
    for block, shown in re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", (ROOT / page).read_text(), re.DOTALL):
        script = re.sub(r"(?m)^(.*?) +# exits (\d)$", r'code=0; \1 || code=$?; test "$code" = \2', block)
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 900}
        run = subprocess.run([*prefix, "sh", "-ec", script], cwd=folder, env=env, **options)
        assert run.returncode == 0, f"{block}\n{run.stdout}"
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(f"^{pattern}$", run.stdout, re.MULTILINE), f"{line}\nis not in\n{run.stdout}"
