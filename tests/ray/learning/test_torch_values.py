"""Numbers that stock RLlib computes wrongly without a word."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from ray.rllib.connectors.common.flatten_observations import FlattenObservations
from ray.rllib.connectors.env_to_module import MeanStdFilter
from ray.rllib.connectors.module_to_env import GetActions
from ray.rllib.core.distribution.torch.torch_distribution import TorchSquashedGaussian
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from scenarios import new_stack_driver, robots
from scenarios.case_table import Case
from scenarios.default_configs import algorithm_table
from scenarios.processes import run_python
from training import built

pytestmark = pytest.mark.environments("torch")


def filter_for(space, **options):
    piece = MeanStdFilter(**options)
    piece.input_action_space = robots.ACTIONS["discrete"]
    piece.input_observation_space = space
    return piece


def filtered(piece, observation, agent=None):
    episode = SingleAgentEpisode(observations=[observation], agent_id=agent)
    piece(rl_module=None, batch={}, episodes=[episode])
    return episode.get_observations(-1)


def assert_statistics(found, observations):
    observations = np.reshape(observations, (len(observations), -1)).astype(float)
    count, mean, deviation = found
    assert count == len(observations)
    np.testing.assert_allclose(np.ravel(mean), observations.mean(0), rtol=1e-5)
    np.testing.assert_allclose(np.ravel(deviation), observations.std(0, ddof=1), rtol=1e-5)


def test_merged_statistics_are_numpys():
    for shapes in ({None: (2,)}, {"arm": (3,), "camera": (2, 2, 1)}):
        boxes = {agent: gym.spaces.Box(-99, 99, shape) for agent, shape in shapes.items()}
        space = boxes.get(None) or gym.spaces.Dict(boxes)
        central, *runners = (filter_for(space, multi_agent=None not in shapes) for _ in range(3))
        random, seen = np.random.default_rng(0), {agent: [] for agent in shapes}
        for _ in range(4):
            for number, runner in enumerate(runners):
                for agent, shape in shapes.items():
                    for observation in random.normal(7 + 5 * number, 3, (5 + number, *shape)):
                        seen[agent].append(observation)
                        filtered(runner, observation, agent)
            merged = central.merge_states([runner.get_state() for runner in runners])
            for runner in runners:
                runner.set_state(merged)
        for agent in shapes:
            stats = central._filters[agent].running_stats
            assert_statistics((stats.n, stats.mean, stats.std), seen[agent])


@pytest.mark.parametrize("team", [pytest.param(False, marks=pytest.mark.slow), True])
def test_the_filter_learns_what_remote_env_runners_saw(team):
    case = Case("PPO", "torch", filter=True, team=team)
    config = new_stack_driver.config(case).env_runners(
        num_env_runners=2, batch_mode="complete_episodes"
    )
    config.env_runners(rollout_fragment_length=8)
    with built(config) as algorithm:
        for _ in range(4):
            algorithm.train()
        found = algorithm.env_runner_group.foreach_env_runner(new_stack_driver.filter_statistics)
    for agent in case.agents:
        for statistics in found:
            assert_statistics(statistics[agent], robots.observations("float32", agent) * 8)


def test_the_filter_takes_a_dict_with_an_image_of_bytes():
    first = filtered(filter_for(robots.OBSERVATIONS["dict"]), robots.observations("dict")[0])
    assert first["arm"]["battery"] == 0
    space = robots.OBSERVATIONS["camera"]
    piece, script = filter_for(space), robots.observations("camera")
    last = [filtered(piece, observation) for observation in script][-1]
    images = np.float64([observation["camera"] for observation in script])
    expected = (images[-1] - images.mean(0)) / images.std(0, ddof=1)
    np.testing.assert_allclose(last["camera"], expected, atol=1e-5)
    assert last["mode"] == script[-1]["mode"]
    assert last in piece.observation_space


def test_the_greedy_action_is_squashed():
    mean = torch.tensor([[0.5, -2.0]])
    distribution = TorchSquashedGaussian.from_logits(torch.cat([mean, mean * 0], dim=1), 0.0, 4.0)
    action = distribution.to_deterministic().sample()
    np.testing.assert_allclose(action, 2 + 2 * np.tanh(mean.numpy()), rtol=1e-5)


@pytest.mark.parametrize("name", ["SAC", "TQC", "CQL", "IQL"])
def test_not_exploring_is_exploring_without_noise(name):
    case = Case(name, "torch", action="float32")
    with built(new_stack_driver.config(case)) as algorithm:
        module = algorithm.get_module()
    logits = torch.tensor([[0.9, -1.5, -20, -20]])
    explored, greedy = (
        GetActions()(
            rl_module=module, batch={"action_dist_inputs": logits}, episodes=[None], explore=explore
        )["actions"]
        for explore in (True, False)
    )
    np.testing.assert_allclose(greedy, explored, atol=0.03)  # RLlib keeps a little noise.
    np.testing.assert_allclose(greedy, np.tanh([[0.9, -1.5]]), rtol=1e-5)


def test_recorded_observations_are_flattened_at_every_step():
    space, script = robots.OBSERVATIONS["dict"], robots.observations("dict")
    steps = [0] * robots.STEPS
    episode = SingleAgentEpisode(
        observations=script, actions=steps, rewards=steps, len_lookback_buffer=0
    )
    piece = FlattenObservations(space, robots.ACTIONS["discrete"], as_learner_connector=True)
    batch = piece(rl_module=None, batch={}, episodes=[episode])
    expected = [robots.flat(space, observation) for observation in script]
    np.testing.assert_array_equal(*batch["obs"].values(), expected[:-1])
    np.testing.assert_array_equal(*batch["new_obs"].values(), expected[1:])


def test_cql_compares_with_actions_that_its_policy_can_take():
    for actions in ("float64", "float32", "unbounded"):
        with built(new_stack_driver.config(Case("CQL", "torch", action=actions))) as algorithm:
            learner = new_stack_driver.learner_of(algorithm)
            batch = learner._convert_batch_type(algorithm.offline_data.sample(16))
            output = learner.module["default_policy"].forward_train(batch["default_policy"])
            drawn = output["actions_rand_repeat"]
            assert -1 <= drawn.min() < -0.8 and 0.8 < drawn.max() <= 1


def test_the_seed_reaches_the_replay_buffer():
    def draw(seed):
        with built(new_stack_driver.config(Case("DQN", "torch")).debugging(seed=seed)) as algorithm:
            return algorithm.local_replay_buffer.rng.random()

    assert draw(0) == draw(0), "The same seed gave other draws"
    assert draw(0) != draw(1)


@pytest.mark.slow
def test_two_seeded_runs_give_the_same_weights():
    """In two processes, which also order sets of strings differently."""
    names = sorted(algorithm_table(new_stack_driver.PACKAGE).keys() - new_stack_driver.ASYNCHRONOUS)
    cases = [
        Case(name, "torch", action="discrete" if name == "DQN" else "float32") for name in names
    ]
    cases += [case._replace(team=True) for case in cases if case.algorithm in ("PPO", "DQN", "SAC")]
    code = f"""
        import hashlib, numpy as np, tree
        from scenarios import new_stack_driver
        from scenarios.case_table import Case
        from training import built

        for case in {cases}:
            config = new_stack_driver.config(case)
            if case.team and case.algorithm == "DQN":
                config.multi_agent(policies=["both"], policy_mapping_fn=lambda *_, **__: "both")
            with built(config) as algorithm:
                for _ in range(3):
                    algorithm.train()
                weights = np.concatenate(tree.flatten(algorithm.get_weights()), axis=None)
            print("weights of", case, hashlib.sha256(weights).hexdigest())
        """
    outputs = (run_python(code, PYTHONHASHSEED=seed) for seed in "12")
    first, second = ([line for line in o.splitlines() if "weights of" in line] for o in outputs)
    assert len(first) == len(cases)
    assert first == second
