"""Every public name can be learned from help(), and every example can be pasted."""

import doctest
import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import super_dummy as sd
from super_dummy.study.docstrings import items_of, names_in, sections_of

NBS = Path(__file__).parents[1] / "nbs"
# The package's own parts build and show results with these.
INNER = {"blocks", "of", "of_arms", "adding", "without", "renamed", "about"}
NUMBER = re.compile(r"-?\d+\.\d*(?:e[-+]?\d+)?")


def methods_of(cls):
    """A class's public methods that the package defines, by their own names."""
    for name in dir(cls):
        method = getattr(cls, name)
        is_ours = inspect.isroutine(method) and str(getattr(method, "__module__", "")).startswith(
            "super_dummy"
        )
        if is_ours and not name.startswith("_") and name not in INNER:
            yield method.__qualname__, method


NAMES = {name: getattr(sd, name) for name in sd.__all__}
METHODS = dict(method for one in NAMES.values() if inspect.isclass(one) for method in methods_of(one))
PUBLIC = NAMES | METHODS


def described(section):
    return {name for head, text in items_of(section).items() for name in names_in(head) if text}


@pytest.mark.parametrize("name", PUBLIC)
def test_help_describes_every_argument_and_what_comes_back(name):
    public = PUBLIC[name]
    sections = sections_of(inspect.getdoc(public))
    if inspect.isclass(public) and not hasattr(public, "fit"):  # a call returns it, and users do not build it
        assert described(sections["Attributes"])
        return
    arguments = set(inspect.signature(public).parameters) - {"self"}
    assert described(sections.get("Parameters", "")) - {"**options"} == arguments
    gives_nothing = inspect.isclass(public) or inspect.signature(public).return_annotation in (None, "None")
    assert gives_nothing or described(sections["Returns"])


class Roughly(doctest.OutputChecker):
    """A number may differ by one in its last digit, or by 2%, as it can from one machine to another."""

    def check_output(self, want, got, flags):
        wanted, found = NUMBER.findall(want), NUMBER.findall(got)
        for text, other in zip(wanted, found):
            last_digit = 0 if "e" in text else 10.0 ** -len(text.partition(".")[2])
            if not np.isclose(float(text), float(other), rtol=0.02, atol=1.01 * last_digit):
                return False
        return super().check_output(NUMBER.sub("#", want), NUMBER.sub("#", got), flags)


@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_can_be_pasted(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = sections_of(inspect.getdoc(PUBLIC[name]))["Examples"]
    assert ">>> import super_dummy as sd" in text and "SKIP" not in text
    example = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    report = []
    runner = doctest.DocTestRunner(Roughly(), optionflags=doctest.NORMALIZE_WHITESPACE)
    failed = runner.run(example, out=report.append).failed
    plt.close("all")
    assert not failed, "".join(report)


def code_of(page):
    cells = json.loads((NBS / page).read_text(encoding="utf-8"))["cells"]
    return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]


@pytest.mark.parametrize("name", METHODS)
def test_every_method_has_its_entry_on_the_site(name):
    page = "/".join(METHODS[name].__module__.split(".")[1:]) + ".ipynb"
    assert f"show_doc({name})" in code_of(page)


SIDEBAR = (NBS / "_quarto.yml").read_text(encoding="utf-8")
FOR_USERS = re.findall(r"[\w/]+\.ipynb", SIDEBAR.partition("section: Internals")[0])


@pytest.mark.parametrize("page", FOR_USERS)
def test_a_page_shows_every_name_that_its_examples_use(page):
    hidden = re.compile(r"#\| (export|hide|default_exp|echo: false)|show_doc\(")
    shown = "\n".join(cell for cell in code_of(page) if not hidden.match(cell))
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        "--isolated",
        "--select=F821",
        "--output-format=concise",
        "-",
    ]
    done = subprocess.run(command, input=shown, capture_output=True, text=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout
