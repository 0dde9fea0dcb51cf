"""Only with ray-default does the API server run while usage stats are off."""

import pytest
from starting import assert_a_head_node_sends_nothing

pytestmark = pytest.mark.environments("dashboard")


def test_sends_nothing_unless_asked_to():
    assert_a_head_node_sends_nothing()
