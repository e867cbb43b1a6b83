"""The generated pages are current, and say all that the code reads."""

import ast
import os
import re
import shlex
import subprocess
import sys
import tomllib

import pytest

from evalsite.core.metrics.catalog import INSTALL_HINT
from evalsite.settings.variables import TOPICS
from tests.docs import references
from tests.docs.manual import PAGES, ROOT

VARIABLES = [variable for topic in TOPICS for variable in topic.variables]
DESCRIBED = {variable.name for variable in VARIABLES} | set(references.option_variables())
SOURCES = [
    path
    for app in ("evalsite", "datasets", "metrics", "suites", "runs")
    for path in (ROOT / app).rglob("*.py")
    if path.name != "variables.py" and "examples" not in path.parts
]
# Set by evalsite for its libraries.
WRITTEN = {"DJANGO_SETTINGS_MODULE", "PROMETHEUS_MULTIPROC_DIR"}
READ_BY_LIBRARIES = {"HTTPS_PROXY"}
EFFECTS = """
from evalsite.core.cases import config as datasets
from evalsite.settings import server
from evalsite.core.targets import config as targets
print({name: value for name, value in vars(server).items() if name.isupper()})
print(datasets.max_turns(), datasets.max_cases(), datasets.max_file_bytes())
print(datasets.max_unpacked_bytes(), targets.max_reply_bytes())
"""


def variables_in(path):
    """Names of ours, and any name in a module that reads the environment, given to a call."""
    source = path.read_text("utf-8")
    found = set(re.findall(r"""["'](EVALSITE_[A-Z0-9_]+)["']""", source))
    if re.search(r"\benviron\b|getenv|_config\.is_on", source):
        for node in ast.walk(ast.parse(source)):
            first = node.args[:1] if isinstance(node, ast.Call) else [getattr(node, "slice", None)]
            texts = [str(each.value) for each in first if isinstance(each, ast.Constant)]
            found.update(text for text in texts if re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)+", text))
    return found


@pytest.mark.parametrize("name", ["cli.md", "settings.md", "metrics.md"])
def test_a_reference_is_current(name):
    written = (references.FOLDER / name).read_text("utf-8")

    assert written == references.pages()[name], "Run scripts/write-references."


def test_the_settings_reference_has_exactly_the_variables_that_the_source_reads():
    read = {name for path in SOURCES for name in variables_in(path)}

    assert read - WRITTEN == DESCRIBED - READ_BY_LIBRARIES, "See evalsite/settings/variables.py."


def test_the_manual_names_no_other_variable_of_ours():
    named = {name for page in PAGES for name in re.findall(r"\bEVALSITE_[A-Z0-9_]+", page.text)}

    assert {name for name in named - DESCRIBED if not name.startswith("EVALSITE_TEST_")} == set()


def test_giving_each_variable_its_stated_default_changes_no_setting():
    stated = {each.name: each.default.strip("`") for each in VARIABLES if "`" in each.default}
    unset = {name: value for name, value in os.environ.items() if name not in stated}
    unset["EVALSITE_PUBLIC_URL"] = "https://evals.example.com"

    def effects(env):
        return subprocess.check_output([sys.executable, "-c", EFFECTS], env=env, cwd=ROOT)

    assert effects(unset | stated) == effects(unset)


def test_every_option_says_what_it_does():
    silent = [
        f"{context.command_path} {option.opts[0]}"
        for context in references.contexts()
        for option in references.options_of(context)
        if not option.help
    ]

    assert silent == []


def test_the_install_hint_names_the_judges_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    named = shlex.split(INSTALL_HINT.partition("pip install ")[2])

    assert named == project["optional-dependencies"]["judges"]
