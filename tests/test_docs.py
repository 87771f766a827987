"""The docs against the code. tests/test_reference_image.py runs the examples."""

import re

import pytest

from harness.checks.kinds import KINDS, kind_named
from harness.model.container import Container, Mount
from harness.model.image import Build
from harness.model.report import Accepted, CheckResult, Report, Subject
from harness.scenario.accept import Accept
from harness.scenario.load import load_scenario
from harness.scenario.schema import Budget, Scenario
from tests.support.docs import PAGES, save_example, scenarios_in
from tests.support.sharing import ROOT

MANUAL = "\n".join((ROOT / page).read_text() for page in PAGES)


@pytest.mark.parametrize("example", scenarios_in(*PAGES))
def test_example_is_a_valid_scenario(tmp_path, example):
    assert load_scenario(save_example(tmp_path, example), {}).scenario.checks


@pytest.mark.parametrize(
    "spec", [Scenario, Build, Container, Mount, Budget, Accept, Report, Subject, CheckResult, Accepted, *KINDS], ids=str
)
def test_every_key_is_documented(spec):
    fields = (kind_named(spec) if isinstance(spec, str) else spec).model_fields
    assert [name for name, field in fields.items() if f"`{field.alias or name}`" not in MANUAL] == []


def test_every_option_is_documented(harness):
    commands = re.findall(r"^  (\w+) ", harness.run("--help").stdout.partition("Commands:")[2], re.MULTILINE)
    options = {
        option for command in commands for option in re.findall(r"--[a-z-]+", harness.run(command, "--help").stdout)
    }
    assert "--image" in options
    assert {option for option in options - {"--help"} if option not in MANUAL} == set()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", (ROOT / page).read_text())
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
