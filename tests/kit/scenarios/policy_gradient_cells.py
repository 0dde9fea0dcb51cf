"""The settings of PPO, APPO and IMPALA in the known answers."""

from scenarios.cells import RATE

ALGORITHMS = ("PPO", "APPO", "IMPALA")


def configure(cell, config):
    name, options = cell.algorithm, cell.options
    config.training(lr=RATE)
    # The time limit comes after 5 steps.
    config.env_runners(rollout_fragment_length=4 if "short-fragments" in options else 8)
    if name == "PPO":
        config.training(train_batch_size=96, minibatch_size=48, num_epochs=5, lambda_=0.9)
        # RLlib's default gives no gradient to a value that is more than 3.2 off.
        config.training(vf_clip_param=100)
    else:
        config.training(train_batch_size=24, entropy_coeff=0.0, vf_loss_coeff=1.0)
        config.reporting(min_sample_timesteps_per_iteration=240)
        if cell.mode != "new":
            config.training(timeout_s_sampler_manager=60)
            config.reporting(min_train_timesteps_per_iteration=240)
    if name == "APPO":
        config.training(target_network_update_freq=1)
        if cell.mode == "new":  # A queue of batches, each of which is used once.
            config.training(use_circular_buffer=False)
    if "minibatches" in options:
        config.training(minibatch_size=8)
    if "no-gae" in options:
        config.training(use_gae=False).env_runners(batch_mode="complete_episodes")
