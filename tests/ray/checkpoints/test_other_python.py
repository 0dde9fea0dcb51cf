"""A checkpoint from another Python opens, or is refused with both versions and a way out."""

import collections
import inspect
import json
import sys
import types

import other_python
import pytest
import ray
import rllib_evaluate
from ray.cloudpickle import cloudpickle
from ray.rllib._distro.checkpoints import bytecode, contents, numpy_pickles
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPO, PPOConfig
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole
from ray.rllib.policy.policy import Policy
from rllib_evaluate import teams
from rllib_evaluate.errors import PolicyError
from scenarios.stopped_saves import actor_of, tiny_ppo, weights

pytestmark = pytest.mark.environments("torch", "tf")

THIS = "{}.{}".format(*sys.version_info)
REFUSAL = rf"code of Python 3\.12 .* Python {THIS} cannot run\. Open it with Python 3\.12, or"
foreign = pytest.mark.skipif(THIS == "3.12", reason="the stored bytecode is this Python's own")
stacks = pytest.mark.parametrize(
    "old_stack", [False, True] if PPOConfig().framework_str == "torch" else [True]
)


@pytest.mark.parametrize("version", sorted({"3.12", "3.13"} - {THIS}))
def test_no_function_of_another_python_runs(version):
    with other_python.stored(version).open("rb") as file:
        saved = numpy_pickles.load(file)
    assert saved["weights"] == [1.5, 2.5]
    for function in saved["functions"].values():
        with pytest.raises(RuntimeError, match=f"Python {version} .* Python {THIS} cannot"):
            function([1])
    if (THIS, version) == ("3.11", "3.12"):  # Both compile it alike.
        assert saved["identity"](4) == 4


def test_this_pythons_code_is_never_taken_for_anothers():
    waiting = [
        compile(inspect.getsource(m), "", "exec") for m in (inspect, collections, cloudpickle)
    ]
    for code in waiting:
        waiting += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        assert THIS in bytecode.pythons_of(cloudpickle._code_reduce(code)[1]), code
    assert len(waiting) > 300


def saved_by_3_12(algorithm, folder):
    algorithm.train()
    with other_python.pickling_as_3_12():
        algorithm.save(str(folder))
    algorithm.stop()
    return str(folder)


@foreign
@stacks
def test_a_run_with_no_code_of_the_users_opens_and_goes_on(old_stack, tmp_path):
    config = tiny_ppo(old_stack).env_runners(env_to_module_connector=None)
    # As under Tune, whose actors are of a subclass that Ray makes on the spot.
    writer = ray.remote(PPO).__ray_metadata__.modified_class(config)
    opened = Algorithm.from_checkpoint(saved_by_3_12(writer, tmp_path))
    assert weights(actor_of(opened)) == weights(actor_of(writer))
    assert opened.train()["training_iteration"] == 2
    opened.stop()
    assert rllib_evaluate.load(tmp_path).act(opened.env_creator({}).reset()[0]) in (0, 1)


@foreign
@stacks
def test_a_run_with_a_lambda_is_refused_and_the_way_out_works(old_stack, tmp_path):
    config = tiny_ppo(old_stack).env_runners(env_to_module_connector=None)
    config.environment(MultiAgentCartPole, env_config={"num_agents": 2}).multi_agent(
        policies=["p0", "p1"],
        policy_mapping_fn=lambda agent, *_, **__: f"p{agent}",
        policies_to_train=lambda name, *_: name == "p0",
    )
    folder = saved_by_3_12(writer := config.build_algo(), tmp_path)
    with pytest.raises(RuntimeError, match=REFUSAL):
        Algorithm.from_checkpoint(folder)
    with pytest.raises(PolicyError, match=f"^This checkpoint holds {REFUSAL}"):
        teams.policy_of(teams.mapping_of(tmp_path), 0)
    assert rllib_evaluate.load(tmp_path, "p1").id == "p1"
    if old_stack:
        opened = Policy.from_checkpoint(folder)["p1"]
        assert weights(opened) == weights(writer.get_policy("p1"))
    reader = config.build_algo()
    reader.restore(folder)
    assert reader.train()["training_iteration"] == 2
    reader.stop()


def test_any_other_failure_names_both_pythons(tmp_path):
    algorithm = tiny_ppo().build_algo()
    algorithm.save(str(tmp_path))
    algorithm.stop()
    index = json.loads((tmp_path / "rllib_checkpoint.json").read_text())
    assert index[contents.KEY]["python"].startswith(THIS)
    index[contents.KEY]["python"] = "3.99.0"
    (tmp_path / "rllib_checkpoint.json").write_text(json.dumps(index))
    unknown = cloudpickle.dumps(json.JSONDecoder).replace(b"json.", b"anew.")
    (tmp_path / "algorithm_state.pkl").write_bytes(unknown)
    with pytest.raises(ModuleNotFoundError) as raised:
        Algorithm.from_checkpoint(str(tmp_path))
    (note,) = raised.value.__notes__
    assert "3.99.0" in note and THIS in note
