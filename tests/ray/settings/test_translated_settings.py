"""A setting of one API stack takes effect on the other, or is refused."""

import gymnasium as gym
import numpy as np
import pytest
from ray.rllib._distro.settings import values
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from scenarios.tiny_configs import OLD, plain, running, torch, widths_of

pytestmark = pytest.mark.environments("torch", "tf")

NEW = ["new"] if torch else []
FALLING = [[0, 0.007], [64, 0.001]]
RATES = {"actor_learning_rate": 0.1, "critic_learning_rate": 3e-4, "entropy_learning_rate": 0.3}
RECORDED = {"input": "somewhere", "evaluation_interval": 1}
BENDING = [[0, 1.0], [10, 0.5], [20, 0.4]]


def configured(name, mode, settings):
    """As Tune sets them."""
    config = plain(name, mode).offline_data(
        dataset_num_iters_per_learner=1 if mode == "new" else None
    )
    return config.update_from_dict(settings)


def on_new_stack(*cases):
    return [("new", *case) for case in cases if torch]


def on_old_stack(*cases):
    return [(OLD, *case) for case in cases]


def named(value):
    return "+".join(value) if isinstance(value, dict) else str(value)[:20]


TRANSLATED = on_new_stack(
    ("PPO", {"model": {"post_fcnet_hiddens": [5]}}, {"_model_config.head_fcnet_hiddens": [5]}),
    (
        "PPO",
        {"_model_config": {"post_fcnet_hiddens": [5]}},
        {"_model_config.head_fcnet_hiddens": [5]},
    ),
    (
        "PPO",
        {"model": {"use_lstm": True}, "_model_config": DefaultModelConfig(lstm_cell_size=3)},
        {"_model_config.use_lstm": True, "_model_config.lstm_cell_size": 3},
    ),
    ("PPO", {"lr_schedule": FALLING, "lr": 0.007}, {"lr": FALLING, "lr_schedule": None}),
    (
        "APPO",
        {"entropy_coeff": 0.5, "entropy_coeff_schedule": 100},
        {"entropy_coeff": [[0, 0.5], [100, 0.0]]},
    ),
    ("PPO", {"exploration_config": {"type": "StochasticSampling"}}, {"exploration_config": {}}),
    (
        "DQN",
        {"exploration_config": {"final_epsilon": 0.1, "warmup_timesteps": 5}},
        {"epsilon": [[0, 1.0], [5, 1.0], [10005, 0.1]]},
    ),
    (
        "DQN",
        {"replay_buffer_config": {"prioritized_replay_alpha": 0.1}},
        {"replay_buffer_config.alpha": 0.1},
    ),
    ("PPO", {"use_gae": False, "lambda_": 0.5, "batch_mode": "complete_episodes"}, {"lambda_": 1}),
    ("SAC", {"train_batch_size": 64}, {"_train_batch_size_per_learner": 64}),
    ("SAC", {"lr": 0.007}, {"actor_lr": 0.007, "critic_lr": 0.007, "alpha_lr": 0.007}),
    ("SAC", {"optimization_config": RATES}, {"actor_lr": 0.1, "alpha_lr": 0.3}),
    ("CQL", {"optimization": RATES, **RECORDED}, {"critic_lr": 3e-4, "lr": None}),
    ("IQL", {"lr": 0.007}, {"value_lr": 0.007}),
    ("DreamerV3", {"grad_clip": 2.0}, {"actor_grad_clip_by_global_norm": 2.0}),
    (
        "APPO",
        {"num_sgd_iter": 3, "sgd_minibatch_size": 50},
        {"num_epochs": 3, "minibatch_size": 50},
    ),
) + on_old_stack(
    ("PPO", {"_model_config": {"head_fcnet_hiddens": [5]}}, {"model.post_fcnet_hiddens": [5]}),
    ("PPO", {"_model_config": DefaultModelConfig(use_lstm=True)}, {"model.use_lstm": True}),
    (
        "PPO",
        {"_model_config": {"conv_filters": [[4, 2, 2], [4, 3, 1, "valid"]]}},
        {"model.conv_filters": [[4, 2, 2], [4, 3, 1]]},
    ),
    ("PPO", {"vf_share_layers": True}, {"model.vf_share_layers": True}),
    ("PPO", {"lr": FALLING}, {"lr_schedule": FALLING, "lr": 0.007}),
    ("IMPALA", {"entropy_coeff": FALLING}, {"entropy_coeff_schedule": FALLING}),
    ("DQN", {"train_batch_size_per_learner": 48}, {"train_batch_size": 48}),
    ("DQN", {"_model_config": {"head_fcnet_hiddens": [5]}}, {"hiddens": [5]}),
    ("DQN", {"epsilon": 0.3}, {"exploration_config.final_epsilon": 0.3}),
    (
        "DQN",
        {"replay_buffer_config": {"alpha": 0.1}},
        {"replay_buffer_config.prioritized_replay_alpha": 0.1},
    ),
    ("SAC", {"actor_lr": 0.1}, {"optimization.actor_learning_rate": 0.1}),
    ("CQL", {"lr": 0.1}, {"optimization.critic_learning_rate": 0.1}),
    ("SAC", {"model": {"fcnet_hiddens": [5]}}, {"q_model_config.fcnet_hiddens": [5]}),
    (
        "SAC",
        {"_model_config": {"fcnet_hiddens": [5], "critic_hiddens": [7]}},
        {"policy_model_config.fcnet_hiddens": [5], "q_model_config.fcnet_hiddens": [7]},
    ),
    (
        "PPO",
        {"env_to_module_connector": lambda *_: [FlattenObservations(), MeanStdFilter()]},
        {"observation_filter": "MeanStdFilter"},
    ),
)


@pytest.mark.parametrize(("mode", "name", "settings", "expected"), TRANSLATED, ids=named)
def test_it_is_translated(mode, name, settings, expected):
    config = configured(name, mode, settings)
    for _ in range(2):
        config.validate()
        assert {path: values.in_effect(config, path) for path in expected} == expected
    config.get_evaluation_config_object().validate()


NO_EFFECT, BOTH = "has no effect on the .* API stack", "contradict each other"
REFUSED = on_new_stack(
    ("PPO", {"model": {"use_attention": True}}, "use_attention.*custom RLModule"),
    ("PPO", {"_model_config": {"use_lstm": True, "lstm_use_prev_action": True}}, "PrevActions"),
    ("PPO", {"model": {"fcnet_hiddens": [5]}, "_model_config": {"fcnet_hiddens": [7]}}, BOTH),
    (
        "PPO",
        {
            "model": {"fcnet_hiddens": [5]},
            "rl_module_spec": RLModuleSpec(model_config={"fcnet_hiddens": [7]}),
        },
        "your RLModuleSpec",
    ),
    ("PPO", {"train_batch_size_per_learner": 64}, BOTH),
    ("PPO", {"policies": {"a": PolicySpec(config={"lr": 0.1})}}, "`lr` of a"),
    ("PPO", {"algorithm_config_overrides_per_module": {"a": {"gamma": 0.5}}}, "`gamma` of a"),
    ("DQN", {"noisy": True}, NO_EFFECT),
    ("DQN", {"clip_rewards": True, "n_step": 3}, "ClipReward"),
    ("DQN", {"dueling": False, "_model_config": {"dueling": True}}, BOTH),
    ("IMPALA", {"opt_type": "rmsprop"}, NO_EFFECT),
    ("SAC", {"optimization": RATES, "actor_lr": 0.2}, BOTH),
    ("TQC", {"twin_q": False}, "n_critics"),
    ("DreamerV3", {"model": {"fcnet_hiddens": [5]}}, "model_size"),
) + on_old_stack(
    ("PPO", {"model": {"fcnet_hiddens": [5]}, "_model_config": {"fcnet_hiddens": [7]}}, BOTH),
    ("PPO", {"_model_config": {"fcnet_use_layernorm": True}}, NO_EFFECT),
    ("PPO", {"model": {"fcnet_weights_initializer": "zeros"}}, NO_EFFECT),
    ("PPO", {"lr": 0.1, "lr_schedule": FALLING}, BOTH),
    ("PPO", {"grad_clip": 1.0, "grad_clip_by": "value"}, NO_EFFECT),
    ("PPO", {"_env_to_module_connector": lambda *_: MeanStdFilter(clip_by_value=1)}, NO_EFFECT),
    ("PPO", {"clip_rewards": (0, 1)}, "ClipReward"),
    ("MARWIL", {"clip_rewards": 1.0, **RECORDED}, "a recording whose rewards"),
    ("APPO", {"lambda_": 0.5}, NO_EFFECT),
    ("DQN", {"epsilon": 0.3, "exploration_config": {"type": "SoftQ"}}, BOTH),
    ("SAC", {"actor_lr": FALLING}, "a fixed rate"),
)


@pytest.mark.parametrize(("mode", "name", "settings", "advice"), REFUSED, ids=named)
def test_it_is_refused_unless_the_run_is_older(mode, name, settings, advice):
    config = configured(name, mode, settings)
    with pytest.raises(ValueError, match=advice):
        config.build_algo()
    config.apply_all_settings = False
    config.validate()


@pytest.mark.parametrize("mode", [*NEW, OLD])
def test_both_stacks_settings_may_agree(mode):
    config = plain("PPO", mode).training(
        model={"fcnet_hiddens": [5]}, lr=0.007, lr_schedule=FALLING
    )
    config.rl_module(model_config={"fcnet_hiddens": (5,)}).training(train_batch_size_per_learner=32)
    config.environment(clip_rewards=False).training(grad_clip_by="value")
    with running(config) as algorithm:
        assert 5 in widths_of(algorithm) and 256 not in widths_of(algorithm)
        if mode == "new":
            (group,) = algorithm.learner_group._learner.get_optimizer().param_groups
            assert group["lr"] == pytest.approx(0.007)


@pytest.mark.parametrize("mode", [*NEW, OLD])
def test_a_translation_follows_its_source(mode):
    source, target = ("model", "_model_config") if mode == "new" else ("_model_config", "model")
    config = plain("PPO", mode)
    for layers in [5], [7], [256, 256]:
        config.update_from_dict({source: {"fcnet_hiddens": layers}}).validate()
        assert values.in_effect(config, f"{target}.fcnet_hiddens") == layers


def test_a_class_of_ones_own_may_read_any_setting():
    class Mine(PPO):
        pass

    config = plain("PPO", OLD).training(optimizer={"momentum": 0.5}, model={"fcnet_hiddens": [2]})
    with pytest.raises(ValueError, match="`optimizer`"):
        config.build_algo()
    Mine(config).stop()


@pytest.mark.parametrize("mode", [*NEW, OLD])
def test_sacs_networks_get_the_other_stacks_layers(mode):
    config = plain("SAC", mode)
    if mode == "new":
        config.training(policy_model_config={"fcnet_hiddens": [17]})
        config.training(q_model_config={"fcnet_hiddens": [19]})
    else:
        config.rl_module(model_config={"fcnet_hiddens": [17], "critic_hiddens": [19]})
    with running(config) as algorithm:
        assert {17, 19} <= widths_of(algorithm) and 256 not in widths_of(algorithm)


def test_the_old_stack_follows_a_schedule_of_epsilon():
    config = plain("DQN", OLD).training(epsilon=BENDING, model={"fcnet_hiddens": [2]}, hiddens=[2])
    with running(config) as algorithm:
        schedule = algorithm.get_policy().exploration.epsilon_schedule
        np.testing.assert_allclose([schedule(t) for t in (5, 15, 99)], [0.75, 0.45, 0.4], 1e-5)


def test_the_old_stack_clips_rewards_at_a_whole_number():
    config = plain("PPO", OLD).environment("Pendulum-v1", clip_rewards=1)
    with running(config.training(model={"fcnet_hiddens": [2]})) as algorithm:
        assert algorithm.env_runner.sample()["default_policy"]["rewards"].min() == -1


@pytest.mark.parametrize("name", ["PPO", "DQN"] if torch else [])
def test_the_new_stack_learns_from_clipped_rewards_and_reports_whole_ones(name):
    config = (
        plain(name, "new").environment(clip_rewards=0.25).training(model={"fcnet_hiddens": [2]})
    )
    if name == "DQN":
        config.training(num_steps_sampled_before_learning_starts=20, hiddens=[2])
        config.reporting(min_sample_timesteps_per_iteration=40)
    with running(config) as algorithm:
        learner, seen = algorithm.learner_group._learner, []
        loss = learner.compute_losses
        learner.compute_losses = lambda **kwargs: (
            seen.append(float(kwargs["batch"]["default_policy"]["rewards"].max())) or loss(**kwargs)
        )
        algorithm.train()
        results = algorithm.train()["env_runners"]
    assert set(seen) == {0.25}
    assert results["episode_return_mean"] == pytest.approx(results["episode_len_mean"], abs=1)


@pytest.mark.parametrize("mode", NEW)
def test_ppo_shares_layers_when_asked_to(mode):
    with running(plain("PPO", mode).training(vf_share_layers=True)) as algorithm:
        assert any(
            name.startswith("encoder.encoder") for name in algorithm.get_module().get_state()
        )


@pytest.mark.parametrize("mode", NEW)
def test_a_critics_layers_are_refused_for_images(mode):
    config = plain("SAC", mode).training(q_model_config={"fcnet_hiddens": [5]})
    config.rl_module(model_config={"conv_filters": [[2, 4, 4]]}).validate()
    spaces = {"default_policy": (gym.spaces.Box(0, 1, (4, 4, 1)), gym.spaces.Box(-1, 1, (1,)))}
    with pytest.raises(Exception, match="network for images"):
        config.get_rl_module_spec(spaces=spaces).build()
