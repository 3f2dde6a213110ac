"""Draws the pipeline's table in docs/performance.md. Run it after that table has changed."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LEFT, LONGEST_BAR, LINE = 640, 90, 470, 20
STYLE = "text { font: 13px sans-serif; fill: #1f2328 } .work { font-weight: bold }"


def read_table() -> dict[str, dict[str, float]]:
    """Seconds, by work and program."""
    text = (DOCS / "performance.md").read_text()
    table = text[text.index("| Work | silt |") :].split("\n\n")[0]
    header, _, *rows = (re.split(r" *\| *", line)[1:-1] for line in table.splitlines())
    return {
        row[0]: {
            program: float(cell.split()[0])
            for program, cell in zip(header[1:-1], row[1:-1], strict=True)
        }
        for row in rows
    }


def draw(table: dict[str, dict[str, float]]) -> str:
    shapes, y = [], 0
    for work, times in table.items():
        y += LINE + 8
        shapes.append(f'<text class="work" x="12" y="{y}">{escape(work)}</text>')
        for program, seconds in times.items():
            y += LINE
            width = round(LONGEST_BAR * seconds / max(times.values()))
            colour = "#0969da" if program == "silt" else "#afb8c1"
            shapes += [
                f'<text x="12" y="{y}">{escape(program)}</text>',
                f'<rect x="{LEFT}" y="{y - 12}" width="{width}" height="14" fill="{colour}"/>',
                f'<text x="{LEFT + width + 6}" y="{y}">{seconds:g} s</text>',
            ]
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + LINE}">',
            f"<style>{STYLE}</style>",
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS / "images" / "pipeline.svg").write_text(draw(read_table()))
