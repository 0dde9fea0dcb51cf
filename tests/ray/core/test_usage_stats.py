"""Usage statistics are off until the user turns them on. Nothing here starts Ray."""

import pytest
from ray._common.usage import usage_lib

pytestmark = pytest.mark.environments("torch")


def test_only_the_user_turns_them_on(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_CONFIG_PATH", str(tmp_path / "config.json"))
    monkeypatch.delenv("RAY_USAGE_STATS_ENABLED")
    usage_lib.show_usage_stats_prompt(cli=True)
    assert not usage_lib.usage_stats_enabled()

    usage_lib.set_usage_stats_enabled_via_config(True)  # What `ray enable-usage-stats` does.
    assert usage_lib.usage_stats_enabled()

    (tmp_path / "config.json").unlink()
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "1")
    assert usage_lib.usage_stats_enabled()
