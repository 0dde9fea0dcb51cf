"""rllib-export on a save that was cut, and on one of another Python."""

import sys

import onnx
import other_python
import pytest
from ray.rllib._distro.checkpoints import staging
from ray.rllib.connectors.connector_v2 import ConnectorV2
from rllib_export import ExportError, export
from scenarios.stopped_saves import cut_after_the_commit, tiny_ppo

pytestmark = pytest.mark.environments("torch_export", "tf_export")


def weights_in(file):
    arrays = map(onnx.numpy_helper.to_array, onnx.load(file).graph.initializer)
    weights = frozenset(array.tobytes() for array in arrays)
    assert weights
    return weights


def test_a_cut_save_and_another_pythons_export_as_the_whole_one(tmp_path):
    algorithm = tiny_ppo().build_algo()
    algorithm.save(str(tmp_path / "cut"))
    algorithm.train()
    algorithm.save(str(tmp_path / "whole"))
    cut_after_the_commit(lambda: algorithm.save(str(tmp_path / "cut")))
    assert (tmp_path / "cut" / staging.COMMITTED).exists()
    with other_python.pickling_as_3_12():
        algorithm.save(str(tmp_path / "foreign"))
    algorithm.stop()
    for name in ("whole", "cut", "foreign")[: 2 if sys.version_info[:2] == (3, 12) else 3]:
        export(tmp_path / name, tmp_path / f"{name}.onnx")
    assert len({weights_in(file) for file in tmp_path.glob("*.onnx")}) == 1


@pytest.mark.skipif(sys.version_info[:2] == (3, 12), reason="the stored bytecode is its own")
def test_a_connector_of_another_python_is_refused(tmp_path):
    if not tiny_ppo().enable_rl_module_and_learner:
        pytest.skip("only PyTorch has the new API stack")

    class Own(ConnectorV2):
        def __init__(self, input_observation_space=None, input_action_space=None):
            super().__init__(input_observation_space, input_action_space)

        def __call__(self, *, batch, **_):
            return batch

    algorithm = tiny_ppo().env_runners(env_to_module_connector=lambda *_: Own()).build_algo()
    with other_python.pickling_as_3_12():
        algorithm.save(str(tmp_path / "run"))
    algorithm.stop()
    with pytest.raises(ExportError, match=r"Python 3\.12 .* Python 3\.1[13] cannot run"):
        export(tmp_path / "run", tmp_path / "policy.onnx")
