"""The settings of DQN, SAC and TQC in the known answers."""

from scenarios.cells import RATE

ALGORITHMS = ("DQN", "SAC", "TQC")


def configure(cell, config):
    config.training(num_steps_sampled_before_learning_starts=60)
    fragment = max(cell.n_step, 2)
    config.env_runners(rollout_fragment_length=fragment)
    steps = 14 * fragment * config.num_envs_per_env_runner
    config.reporting(min_sample_timesteps_per_iteration=steps)
    configure_q_learning(cell, config)
    if cell.mode == "new":
        is_uniform = "uniform" in cell.options or cell.lstm
        kind = "EpisodeReplayBuffer" if is_uniform else "PrioritizedEpisodeReplayBuffer"
        buffer = {"type": f"MultiAgent{kind}" if cell.team else kind, "capacity": 500}
        config.training(replay_buffer_config=buffer | {"alpha": 0.6, "beta": 0.4})
        config.training(train_batch_size_per_learner=24)


def configure_q_learning(cell, config):
    """What CQL shares with these."""
    config.training(n_step=cell.n_step, tau=0.3, target_network_update_freq=0)
    if cell.algorithm != "DQN":
        config.training(initial_alpha=1e-3)  # So that the entropy is worth next to nothing.
    (_for_new_stack if cell.mode == "new" else _for_old_stack)(cell, config)


def _for_new_stack(cell, config):
    if cell.algorithm == "DQN":
        config.training(lr=RATE, epsilon=0.5)
    else:
        config.training(lr=None, actor_lr=RATE, critic_lr=RATE, alpha_lr=0.0)


def _for_old_stack(cell, config):
    kind = "MultiAgent" + ("" if "uniform" in cell.options else "Prioritized") + "ReplayBuffer"
    buffer = {"type": kind, "capacity": 500, "prioritized_replay_eps": 1e-6}
    config.training(replay_buffer_config=buffer, train_batch_size=24)
    if cell.algorithm == "DQN":
        config.training(lr=RATE, hiddens=[16])
        config.env_runners(exploration_config={"initial_epsilon": 0.5, "final_epsilon": 0.5})
    else:
        rates = {"actor_learning_rate": RATE, "critic_learning_rate": RATE}
        config.training(optimization_config=rates | {"entropy_learning_rate": 0.0})
        # So few of their default ReLUs would not fit the reward's curve.
        smooth = cell.model | {"fcnet_activation": "tanh"}
        config.training(policy_model_config=smooth, q_model_config=smooth)
