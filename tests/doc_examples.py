"""The Python in README.md and docs/. A block whose first line is a comment is a file to write."""

import re

from harness import ROOT


def blocks():
    pages = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def file_example(name):
    (block,) = (block for block in blocks() if block.startswith(f"# {name}\n"))
    return block


def script():
    """All of them in order, for the folder of the example project."""
    steps = ["from pathlib import Path"]
    for block in blocks():
        if match := re.match(r"# (\S+\.py)\n", block):
            steps.append(f"Path({match[1]!r}).parent.mkdir(exist_ok=True)")
            steps.append(f"Path({match[1]!r}).write_text({block!r})")
        else:
            steps.append(block)
    assert len(steps) > 5
    return "\n".join(steps)
