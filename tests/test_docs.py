"""The docs against the code. tests/test_reference_image.py and tests/test_tutorial.py run the examples."""

import re
import tomllib
from pkgutil import resolve_name
from typing import get_args

import pytest
from pydantic import BaseModel

from docs.generate import FOLDER, pages
from harness.checks.kinds import KINDS, kind_named
from harness.scenario.load import load_scenario
from tests.support.docs import PAGES, anchors, prose, save_example, scenarios_in, section
from tests.support.sharing import ROOT


def keys_of(model):
    return {field.alias or name for name, field in model.model_fields.items()}


def described(text):
    """The names that have a row of their own, with something said about them."""
    return set(re.findall(r"^\| `([\w-]+)` \| (?!Required\. \|)[^|\s].* \|$", text, re.MULTILINE))


def models_in(annotation, depth=3):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        depth -= 1
        inner = [field.annotation for field in annotation.model_fields.values() if depth]
    else:
        inner = get_args(annotation)
    for each in inner:
        yield from models_in(each, depth)


def test_generated_pages_are_current():
    marked = {path.name: text for path in FOLDER.iterdir() if "`make docs` generates" in (text := path.read_text())}
    assert marked == pages(), "run: make docs"


@pytest.mark.parametrize("example", scenarios_in(*PAGES))
def test_example_is_a_valid_scenario(tmp_path, example):
    assert load_scenario(save_example(tmp_path, example), {}).scenario.checks


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_documents_exactly_its_own_keys(kind):
    own = section("docs/reference/check-keys.md", kind).partition("| fact |")[0].partition("\n### ")[0]
    shared = ["Every check", *(["Checks that run code"] if "#checks-that-run-code" in own else [])]
    text = "\n".join([own, *(section("docs/reference/check-keys.md", title) for title in shared)])
    assert described(text) == keys_of(kind_named(kind))


@pytest.mark.parametrize(
    ("page", "title", "model"),
    [
        ("scenario-keys", "Top level", "harness.scenario.schema:Scenario"),
        ("scenario-keys", "build", "harness.model.image:Build"),
        ("scenario-keys", "container", "harness.model.container:Container"),
        ("scenario-keys", "container.mounts", "harness.model.container:Mount"),
        ("scenario-keys", "budgets", "harness.scenario.schema:Budget"),
        ("scenario-keys", "accept", "harness.scenario.accept:Accept"),
        ("settings", "Policy", "harness.release.policy:Policy"),
        ("settings", "policy: scenarios", "harness.release.policy:RequiredScenario"),
        ("settings", "Plan", "harness.nightly.plan:Plan"),
        ("settings", "Pod settings", "harness.model.kubernetes:PodSettings"),
        ("outputs", "report.json", "harness.model.report:Report"),
        ("outputs", "report: subject", "harness.model.report:Subject"),
        ("outputs", "report: checks", "harness.model.report:CheckResult"),
        ("outputs", "report: checks.accepted", "harness.model.report:Accepted"),
    ],
)
def test_each_section_documents_exactly_its_own_keys(page, title, model):
    text = section(f"docs/reference/{page}.md", title).partition("\n### ")[0]
    assert described(text) == keys_of(resolve_name(model))


@pytest.mark.parametrize(
    ("title", "model", "depth"),
    [
        ("night.json", "harness.model.night:Night", 2),
        ("promote --json", "harness.release.outcome:Outcome", 2),
        ("prewarm --json", "harness.prewarm.record:Prewarmed", 3),
        ("clean --json", "harness.clean.record:Cleaned", 3),
    ],
)
def test_every_field_of_a_json_output_is_in_its_section(title, model, depth):
    of_reports = set(models_in(resolve_name("harness:Report")))
    keys = {key for each in models_in(resolve_name(model), depth) if each not in of_reports for key in keys_of(each)}
    assert keys - set(re.findall(r"`(\w+)`", section("docs/reference/outputs.md", title))) == set()


def test_every_option_is_documented_under_its_command(harness):
    commands = re.findall(r"^  (\w+) ", harness.run("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    assert "qualify" in commands
    for command in commands:
        options = re.findall(r"^  (?:-\w, )?(--[a-z-]+)", harness.run(command, "--help").stdout, re.MULTILINE)
        text = section("docs/reference/commands.md", f"harness {command}")
        assert {*re.findall(r"^\| `(?:-\w, )?(--[a-z-]+)", text, re.MULTILINE), "--help"} == set(options), command


@pytest.mark.parametrize("page", PAGES)
def test_links_and_their_anchors_resolve(page):
    def resolves(link):
        file, _, anchor = link.partition("#")
        target = (ROOT / page).parent / file if file else ROOT / page
        return target.exists() and (not anchor or anchor in anchors(target))

    assert [link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(ROOT / page)) if not resolves(link)] == []


@pytest.mark.parametrize("page", PAGES)
def test_cited_source_paths_exist(page):
    paths = re.findall(r"`((?:harness|tests|docs|deploy|examples)/[\w./-]+)`", prose(ROOT / page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in (ROOT / "README.md").read_text()] == []


def test_layers_are_those_of_the_import_contract():
    contract = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"][0]
    rows = re.findall(r"^\| (`.*?) \|", section("docs/contributing.md", "Layers"), re.MULTILINE)
    assert [re.findall(r"\w+", row) for row in rows] == [re.findall(r"\w+", row) for row in contract["layers"]]
