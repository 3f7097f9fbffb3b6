"""The guide to threats explains every kind, and no other."""

import json
import re
from pathlib import Path

from super_dummy.study.threats import THREATS

PAGE = Path(__file__).parents[1] / "nbs/tutorials/threats.ipynb"


def test_every_kind_of_threat_has_its_section():
    cells = json.loads(PAGE.read_text(encoding="utf-8"))["cells"]
    text = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    sections = re.findall(r"^### [^\n]+: `(\w+)` \{#\1\}\n(.*?)(?=^#|\Z)", text, re.M | re.S)
    assert sorted(kind for kind, _ in sections) == sorted(THREATS)
    for kind, section in sections:
        parts = re.findall(r"^\*\*(.+?)\.\*\*", section, re.M)
        assert parts == ["What was seen", "Why it matters", "What to do"], kind
