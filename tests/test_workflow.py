import re

from tests.support import ROOT

FIRST_NODE_24_MAJOR = {"actions/checkout": 5, "actions/setup-python": 6}


def test_no_action_targets_deprecated_node_version():
    workflow = (ROOT / ".github" / "workflows" / "ci.yml").read_text()
    actions = re.findall(r"uses: (\S+)@v(\d+)", workflow)
    assert actions
    assert [(name, major) for name, major in actions if int(major) < FIRST_NODE_24_MAJOR[name]] == []
