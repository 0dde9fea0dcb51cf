"""A setting that is changed for a resumed run holds from its first update."""

import numpy as np
import pytest
import tree
from scenarios.known_answers import Cell, config_for, torch
from training import built

pytestmark = pytest.mark.environments("torch", "tf")

OLD = "torch" if torch else "tf2"


def resumed(mode, folder, **changes):
    """The largest change of a weight in the first iteration, and its results."""
    cell = Cell(mode, "PPO", "choice")
    with built(config_for(cell).training(num_epochs=1)) as first:
        first.train()
        first.save(str(folder))
    with built(config_for(cell).training(num_epochs=1, **changes)) as second:
        second.restore(str(folder))
        before = [np.copy(array) for array in tree.flatten(second.get_weights())]
        results = second.train()
        after = tree.flatten(second.get_weights())
    return max(abs(a - b).max() for a, b in zip(before, after, strict=True)), results


def test_the_old_api_stack_keeps_what_was_changed(tmp_path):
    _, results = resumed(OLD, tmp_path, vf_clip_param=1e-9, kl_coeff=0.75)
    statistics = results["info"]["learner"]["default_policy"]["learner_stats"]
    assert statistics["vf_loss"] < 1e-8, "the stored setting won"
    assert statistics["cur_kl_coeff"] == 0.75, "the stored setting won"


@pytest.mark.parametrize("mode", [OLD, "new" if torch else "tf"])
def test_the_first_update_has_the_new_learning_rate(mode, tmp_path):
    """Adam moves no weight by much more than its rate, and an iteration has two updates."""
    moved, _ = resumed(mode, tmp_path, lr=1e-5)
    assert 1e-6 < moved < 1e-4
