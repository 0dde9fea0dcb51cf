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
    config.training(replay_buffer_config=_buffer(cell, config) | {"capacity": 1000})
    size = "train_batch_size_per_learner" if cell.mode == "new" else "train_batch_size"
    config.training(**{size: 24})


def _buffer(cell, config):
    """The default one, unless it is refused or the cell asks for another."""
    order = "" if "uniform" in cell.options or cell.lstm else "Prioritized"
    if cell.mode == "new":
        kind, alpha = f"{'MultiAgent' * cell.team}{order}EpisodeReplayBuffer", "alpha"
    else:
        kind, alpha = f"MultiAgent{order}ReplayBuffer", "prioritized_replay_alpha"
    return {"type": kind} | ({alpha: 0.6} if "priorities" in cell.options else {})


def configure_q_learning(cell, config):
    """What CQL shares with these. `tau` is the rate at which the target network learns."""
    config.training(n_step=cell.n_step, tau=0.3, target_network_update_freq=0)
    is_huge, is_tiny = (f"{size}-rewards" in cell.options for size in ("huge", "tiny"))
    if cell.algorithm == "DQN":
        # With huge rewards, a small network would need a long run to give such values.
        rate, width = (0.1, 256) if is_huge else (RATE / 5 if is_tiny else RATE, 16)
        model = cell.model | {"fcnet_hiddens": [width]}
        if cell.mode == "new":
            config.training(lr=rate).rl_module(model_config=model | {"head_fcnet_hiddens": []})
        else:
            config.training(lr=rate, model=model, hiddens=[width])
        return
    # The temperature must fall in time, until the entropy is worth little beside the rewards.
    # Where every action is as good, a quicker one falls to 0 and then overshoots a thousandfold.
    entropy = 0.03 if is_tiny or cell.task == "in-turn" else 0.1
    rates = {"actor": RATE * (1 + is_tiny), "critic": RATE, "entropy": entropy}
    if cell.mode == "new":
        config.training(lr=None, actor_lr=rates["actor"], critic_lr=RATE, alpha_lr=rates["entropy"])
    else:
        # Fewer ReLUs would not fit the curve. Huge values need what DQN's do.
        rates["critic"], width = (0.1, 256) if is_huge else (RATE, 32)
        config.training(optimization_config={f"{k}_learning_rate": v for k, v in rates.items()})
        model = {"fcnet_hiddens": [width]}
        config.training(policy_model_config={"fcnet_hiddens": [16]}, q_model_config=model)
