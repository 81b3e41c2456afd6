import re
import tomllib

import pytest

from tests.support import CHECKOUT
from touchline import settings
from touchline.ingest.inbox import Feeds

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_settings_shown_are_valid_and_links_lead_somewhere(page):
    text = page.read_text()
    for example in re.findall(r"(?s)```toml\n(.*?)```", text):
        Feeds(settings.Settings.parse(tomllib.loads(example), page.name))
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = (page.parent / target if target else page).read_text(errors="ignore")
        headings = [re.sub(r"[^\w -]", "", h).lower() for h in re.findall(r"(?m)^#+ (.*)", linked)]
        assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings]


def test_every_setting_is_documented():
    text = (CHECKOUT / "docs/settings.md").read_text()
    parts = (settings.jobs, settings.root, settings.sources)
    sections = [
        own for part in parts for own in vars(part).values() if hasattr(own, "model_fields")
    ]
    keys = {key for section in sections for key in section.model_fields}
    assert {key for key in keys if not re.search(rf"`\[?{key}\b", text)} == set()
