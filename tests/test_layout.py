import re

import pytest

from tests.support import ROOT

# The packages in the order of docs/architecture.md, from the highest layer to the lowest.
PACKAGES = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8"), re.MULTILINE)


def test_manual_lists_every_package():
    assert set(PACKAGES) == {path.parent.name for path in ROOT.glob("wanderlust/*/__init__.py")}


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_respect_layer_order(package):
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "wanderlust" / package).rglob("*.py"))
    assert set(re.findall(r"(?:from|import) wanderlust\.(\w+)", source)) <= set(PACKAGES[PACKAGES.index(package) :])


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.name)
def test_manual_links_resolve(page):
    for link_path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (link_path or page.name)
        assert target.exists(), link_path
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], anchor
