"""`make docs`."""

from pathlib import Path

from tools.reference import regenerated

for page in Path("docs").rglob("*.md"):
    page.write_text(regenerated(page.read_text("utf-8")), "utf-8")
