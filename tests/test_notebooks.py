"""Every notebook runs, and the package is exactly what the notebooks export."""

import ast
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from nbdev import serve_drv
from nbdev.processors import FilterDefaults
from nbdev.test import test_nb as run_notebook

import super_dummy

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "super_dummy"
NOTEBOOKS = sorted(p for p in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts)


def nbdev(command, *arguments, cwd=ROOT):
    program = shutil.which(command, path=Path(sys.executable).parent) or command
    done = subprocess.run([program, *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def modules(package):
    return {str(p.relative_to(package)): p.read_text(encoding="utf-8") for p in package.rglob("*.py")}


@pytest.fixture(scope="module")
def processes():
    """Each notebook gets a process of its own, forked where it can be from one that has done the imports."""
    forks = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if forks else "spawn")
    slow = ["super_dummy", "nbdev.test", "nbdev.processors", "matplotlib.pyplot", "scipy.optimize"]
    context.set_forkserver_preload(slow)
    return context


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda p: str(p.relative_to(ROOT / "nbs")))
def test_notebook_runs(notebook, processes):
    with ProcessPoolExecutor(1, processes) as pool:
        assert pool.submit(run_notebook, notebook).result()[0], "Run nbdev-test on it for the error."


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda p: str(p.relative_to(ROOT / "nbs")))
def test_page_is_processed_for_the_site(notebook, processes, tmp_path):
    # As nbdev-docs does. It runs only the cells that export or import, so those cannot lean on the others.
    page = tmp_path / notebook.name
    with ProcessPoolExecutor(1, processes) as pool:
        pool.submit(serve_drv.main, (notebook, page, FilterDefaults)).result()
    assert "".join(text for _, text in cells(page)).count("title:")


def test_no_example_shares_a_cell_with_an_import():
    # The site's build would run it out of turn, and warn.
    for notebook in NOTEBOOKS:
        for text in (text for kind, text in cells(notebook) if kind == "code" and "#| export" not in text):
            imports = {isinstance(node, ast.Import | ast.ImportFrom) for node in ast.parse(text).body}
            assert len(imports) < 2, f"{notebook.name}: {text[:80]}"


def test_the_guides_pass_a_strict_type_check(tmp_path):
    guides = [page for page in NOTEBOOKS if page.parent.name in ("course", "tutorials")]
    for page in [ROOT / "nbs/index.ipynb", *guides]:
        code = "\n".join(text for kind, text in cells(page) if kind == "code")
        (tmp_path / f"{page.stem}.py").write_text(code, encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--strict", "--ignore-missing-imports", "--config-file=", "."]
    environment = os.environ | {"MYPYPATH": str(ROOT)}
    done = subprocess.run(
        [*command, "--follow-imports=silent"], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout


def test_package_is_what_the_notebooks_export(tmp_path):
    shutil.copytree(ROOT / "nbs", tmp_path / "nbs")
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    nbdev("nbdev-export", cwd=tmp_path)
    assert modules(tmp_path / "super_dummy") == modules(PACKAGE)


def test_only_the_kernel_folders_compile():
    # The compile cache is keyed on those folders' text, so a kernel elsewhere could go stale unseen.
    for name, text in modules(PACKAGE).items():
        assert Path(name).parent.as_posix() in ("tree", "learn/kernels") or not (
            "import numba" in text or "from numba" in text or "@kernel" in text
        )


def test_importing_leaves_pyplot_alone():
    program = "import sys, super_dummy; assert 'matplotlib.pyplot' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_page_is_in_the_sidebar():
    listed = set(re.findall(r"[\w/]+\.ipynb", (ROOT / "nbs/_quarto.yml").read_text(encoding="utf-8")))
    assert listed == {p.relative_to(ROOT / "nbs").as_posix() for p in NOTEBOOKS}


def cells(notebook):
    return [
        (c["cell_type"], "".join(c["source"]))
        for c in json.loads(notebook.read_text(encoding="utf-8"))["cells"]
    ]


def test_links_between_pages_lead_somewhere():
    texts = [(p.parent, text) for p in NOTEBOOKS for kind, text in cells(p) if kind == "markdown"]
    for folder, text in [*texts, (ROOT, (ROOT / "README.md").read_text(encoding="utf-8"))]:
        for target in re.findall(r"\]\(([\w./-]+\.(?:ipynb|png))", text):
            assert (folder / target).is_file(), f"{target}, from {folder}"


def test_the_bibliography_has_the_works_that_are_cited_and_no_others():
    prose = "\n".join(text for page in NOTEBOOKS for kind, text in cells(page) if kind == "markdown")
    listed = re.findall(
        r"\{#([\w-]+)\}", "\n".join(text for _, text in cells(ROOT / "nbs/bibliography.ipynb"))
    )
    assert set(re.findall(r"bibliography\.ipynb#([\w-]+)", prose)) == set(listed)


def test_the_readme_follows_the_index_page():
    def words(text):
        return re.findall(r"[A-Za-z0-9]+", re.sub(r"\]\([^)]*\)", "", text))

    readme = " ".join(words((ROOT / "README.md").read_text(encoding="utf-8")))
    for _, text in cells(ROOT / "nbs/index.ipynb")[1:]:
        for paragraph in text.split("\n\n"):
            assert " ".join(words(paragraph)) in readme, "Run nbdev-readme."


def test_every_public_name_links_to_its_entry():
    page = "\n".join(text for _, text in cells(ROOT / "nbs/api.ipynb"))
    for name in super_dummy.__all__:
        notebook = "/".join(getattr(super_dummy, name).__module__.split(".")[1:])
        assert f"[`{name}`]({notebook}.ipynb#{name.lower()})" in page


@pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda p: str(p.relative_to(ROOT / "nbs")))
def test_stored_outputs_hold_no_noise(notebook):
    outputs = [o for cell in json.loads(notebook.read_bytes())["cells"] for o in cell.get("outputs", [])]
    assert not re.search(r"is compiling|Warning: |Traceback| at 0x|/tmp/", json.dumps(outputs))
