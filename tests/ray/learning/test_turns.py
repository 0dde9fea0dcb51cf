"""Agents that take turns lose no reward, and look back by their own steps."""

from collections import defaultdict
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from scenarios.card_table import RETURNS, TURNS, CardTable, earned
from scenarios.default_configs import OLD_STACK

pytestmark = pytest.mark.environments("torch", "tf")
needs_torch = pytest.mark.skipif(not find_spec("torch"), reason="The new API stack needs PyTorch")
OLD = "torch" if find_spec("torch") else "tf2"
LSTM = {"fcnet_hiddens": [3], "use_lstm": True, "lstm_cell_size": 2, "max_seq_len": 2}


def table(kind=PPOConfig, **env_config):
    config = kind().environment(CardTable, env_config=env_config, disable_env_checking=True)
    config.env_runners(num_env_runners=0).debugging(seed=0, log_sys_usage=False)
    return config.multi_agent(policies=["p"], policy_mapping_fn=lambda *_, **__: "p")


def new_runner(config, model=LSTM):
    from ray.rllib.env.multi_agent_env_runner import MultiAgentEnvRunner

    return MultiAgentEnvRunner(config.rl_module(model_config=model))


def one_game(runner, fragment):
    """The chunks of the first game."""
    chunks = []
    while not any(chunk.is_done for chunk in chunks):
        chunks += runner.sample(num_timesteps=fragment)
    return [chunk for chunk in chunks if chunk.id_ == chunks[0].id_]


def by_agent(chunks, column):
    found = defaultdict(list)
    for chunk in chunks:
        for agent, own in chunk.agent_episodes.items():
            found[agent] += list(column(own))
    return found


def old_game(fragment, **env_config):
    """Each agent's rows of the first game, and that game's metrics."""
    from ray.rllib.algorithms.ppo import PPO
    from ray.rllib.evaluation.rollout_worker import RolloutWorker
    from ray.rllib.policy.sample_batch import concat_samples

    config = table(**env_config).framework(OLD, eager_tracing=False).api_stack(**OLD_STACK)
    config.training(model=LSTM | {"lstm_use_prev_action": True, "lstm_use_prev_reward": True})
    config.training(gamma=0.5).env_runners(rollout_fragment_length=fragment)
    worker = RolloutWorker(
        env_creator=CardTable,
        config=config,
        default_policy_class=PPO.get_default_policy_class(config),
    )
    batch = concat_samples([worker.sample() for _ in range(len(TURNS) // fragment)])["p"]
    names = [name for name in batch if name != "seq_lens" and not name.startswith("state_")]
    rows = {
        agent: {name: batch[name][batch["agent_index"] == index] for name in names}
        for index, agent in enumerate("abc")
    }
    (metrics,) = worker.get_metrics()
    return rows, metrics


@needs_torch
@pytest.mark.parametrize("fragment", [1, 5, 18])
def test_every_reward_counts_in_the_return(fragment):
    runner = new_runner(table(), {"fcnet_hiddens": [3]})
    chunks = one_game(runner, fragment)
    metrics = runner.get_metrics()
    by_name = {agent: float(it) for agent, it in metrics["agent_episode_returns_mean"].items()}
    assert by_name == RETURNS, "The returns"
    assert float(metrics["episode_return_mean"]) == sum(RETURNS.values())
    assert float(metrics["module_episode_returns_mean"]["p"]) == sum(RETURNS.values())
    assert by_agent(chunks, lambda own: own.get_rewards()) == {a: earned(a) for a in "abc"}


def states_to_learn_from(runner, chunks):
    """Pairs of the state that each sequence starts from, and of the state in which it acted."""
    from ray.rllib.connectors.common import AddStatesFromEpisodesToBatch

    def memory(state):
        return np.ravel(state["actor"]["h"])

    after = by_agent(chunks, lambda own: own.get_extra_model_outputs("state_out")["actor"]["h"])
    first = memory(runner.module["p"].get_initial_state())
    for chunk in chunks:
        learner = AddStatesFromEpisodesToBatch(as_learner_connector=True)
        batch = learner(rl_module=runner.module, batch={}, episodes=[chunk])
        for (_, agent, _), (states,) in batch.get("state_in", {}).items():
            own = chunk.agent_episodes[agent]
            acted_in = [first, *map(np.ravel, after[agent])][own.t_started : own.t : 2]
            yield memory(states), np.ravel(acted_in)


@needs_torch
@pytest.mark.parametrize("fragment", [1, 5])
def test_memory_does_not_depend_on_where_a_sample_ends(fragment):
    def memories(chunks):
        return by_agent(chunks, lambda own: own.get_extra_model_outputs("state_out")["actor"]["h"])

    whole = one_game(new_runner(table()), len(TURNS))
    runner = new_runner(table())
    chunks = one_game(runner, fragment)
    np.testing.assert_equal(dict(memories(chunks)), dict(memories(whole)))
    pairs = list(states_to_learn_from(runner, chunks))
    assert len(pairs) >= len(TURNS) / fragment
    for found, wanted in pairs:
        np.testing.assert_array_equal(found, wanted)


@needs_torch
def test_several_learners_share_every_step_with_its_memory():
    from ray.rllib.utils.minibatch_utils import ShardEpisodesIterator

    runner = new_runner(table())
    shards = ShardEpisodesIterator(one_game(runner, 7), num_shards=5, len_lookback_buffer=1)
    shares = sorted((it for shard in shards for it in shard), key=lambda it: it.env_t_started)
    assert len(shares) > 5 and shares[-1].is_terminated
    assert by_agent(shares, lambda own: own.get_rewards()) == {a: earned(a) for a in "abc"}
    for found, wanted in states_to_learn_from(runner, shares):
        np.testing.assert_array_equal(found, wanted)


@needs_torch
@pytest.mark.parametrize("fragment", [1, 5])
def test_previous_actions_and_rewards_are_the_agents_own(fragment):
    from ray.rllib.connectors.env_to_module import FlattenObservations, PrevActionsPrevRewards

    def connectors(*_):
        previous = PrevActionsPrevRewards(multi_agent=True, n_prev_actions=2, n_prev_rewards=3)
        return [previous, FlattenObservations(multi_agent=True)]

    config = table().env_runners(env_to_module_connector=connectors)
    chunks = one_game(new_runner(config, {"fcnet_hiddens": [3]}), fragment)
    actions = by_agent(chunks, lambda own: own.get_actions())
    for agent, rows in by_agent(chunks, lambda own: own.get_observations()[:-1]).items():
        rewards = [0, 0, 0, *earned(agent)]
        for turn, row in enumerate(rows):
            assert row[0] == turn + 1 and row[7:].tolist() == rewards[turn : turn + 3]
            if turn >= 2:
                assert row[1:7].reshape(2, 3).argmax(1).tolist() == actions[agent][turn - 2 : turn]


@needs_torch
@pytest.mark.parametrize("fragment", [1, 5])
def test_stacked_frames_are_the_agents_own(fragment):
    from ray.rllib.connectors.env_to_module.frame_stacking import FrameStackingEnvToModule
    from ray.rllib.connectors.learner.frame_stacking import FrameStackingLearner

    def stacking(*_):
        return FrameStackingEnvToModule(num_frames=4, multi_agent=True)

    config = table(shape=(1, 1, 1)).env_runners(env_to_module_connector=stacking)
    runner, stacks = new_runner(config, {"conv_filters": [[1, 1, 1]]}), []
    reader = runner.module["p"].encoder
    reader.register_forward_pre_hook(lambda _, inputs: stacks.append(inputs[0]["obs"].ravel()))
    chunks = one_game(runner, fragment)
    turns = [TURNS[: time + 1].count(agent) for time, agent in enumerate(TURNS)]
    wanted = [np.arange(turn - 3, turn + 1).clip(0).tolist() for turn in turns]
    assert [stack.tolist() for stack in stacks[: len(TURNS)]] == wanted

    learned = []
    for chunk in chunks:
        learner = FrameStackingLearner(num_frames=4, multi_agent=True)
        for (rows,) in learner(rl_module=None, batch={}, episodes=[chunk]).get("obs", {}).values():
            learned += np.reshape(rows, (-1, 4)).tolist()
    assert sorted(learned) == sorted(wanted)


@needs_torch
@pytest.mark.parametrize("buffer", ["", "Prioritized"])
def test_a_replay_buffer_gives_each_action_its_reward(buffer):
    from ray.rllib.utils import replay_buffers

    stored = getattr(replay_buffers, f"MultiAgent{buffer}EpisodeReplayBuffer")(capacity=100)
    for chunk in one_game(new_runner(table(DQNConfig), {"fcnet_hiddens": [3]}), 2):
        stored.add(chunk)
    steps = stored.sample(400, n_step=1, gamma=0.9)
    found = {(it.agent_id, it.get_observations(0).item(), it.get_rewards(0)) for it in steps}
    assert found == {(a, turn + 1, it) for a in "abc" for turn, it in enumerate(earned(a))}


def test_an_actor_is_told_all_that_it_has_earned_since_its_last_turn():
    from rllib_evaluate.playing import Separate, play

    told = defaultdict(list)

    def actor_for(agent):
        actor = SimpleNamespace(act=lambda seen, reward, info: told[agent].append(reward) or 0)
        return SimpleNamespace(twin=lambda: actor)

    assert play(Separate(actor_for), CardTable({}), seed=0).total == sum(RETURNS.values())
    assert {agent: told[agent][: TURNS.count(agent)] for agent in "abc"} == {
        agent: [0, *earned(agent)[:-1]] for agent in "abc"
    }


def test_the_old_stack_counts_every_reward_and_looks_back_by_own_steps():
    rows, metrics = old_game(fragment=2)
    assert metrics.episode_reward == sum(RETURNS.values()), "The returns"
    assert {agent: it for (agent, _), it in metrics.agent_rewards.items()} == RETURNS
    for agent, own in rows.items():
        assert own["rewards"].tolist() == earned(agent)
        assert own["prev_rewards"].tolist() == [0, *earned(agent)[:-1]]
        assert own["prev_actions"][1:].tolist() == own["actions"][:-1].tolist()


def test_the_old_stack_bootstraps_at_a_time_limit_without_a_last_observation():
    rows, metrics = old_game(fragment=6, silent_limit=True)
    assert metrics.episode_reward == sum(RETURNS.values())
    for agent, own in rows.items():
        assert own["truncateds"][-1] and not own["terminateds"].any()
        assert own["rewards"].tolist() == earned(agent) and own["new_obs"][-1] == own["obs"][-1]
        future = own["values_bootstrapped"][-1]
        assert future != 0
        assert own["value_targets"][-1] == pytest.approx(earned(agent)[-1] + 0.5 * future)
