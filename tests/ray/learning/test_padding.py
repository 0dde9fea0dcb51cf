"""Steps that only pad a batch enter no target, statistic or metric."""

import numpy as np
import pytest
import torch
from ray.rllib.policy.rnn_sequencing import pad_batch_to_sequences_of_same_size
from ray.rllib.utils.torch_utils import explained_variance
from scenarios.known_answers import Cell, config_for
from training import built

pytestmark = pytest.mark.environments("torch")

ONE = "default_policy"


@pytest.mark.parametrize("options", [(), ("lstm",)], ids=["mlp", "lstm"])
def test_ppo_standardises_its_real_steps(options):
    config = config_for(Cell("new", "PPO", "time-limit", options)).training(lr=0.0)
    with built(config) as algorithm:
        learner = algorithm.learner_group._learner
        episodes = algorithm.env_runner.sample(num_episodes=4)
        batch = learner._learner_connector(rl_module=learner.module, episodes=episodes)[ONE]
        real = batch["loss_mask"]
        advantages = batch["advantages"][real].numpy()
        assert len(advantages) == 20 < real.numel()
        np.testing.assert_allclose(
            [advantages.mean(), advantages.std()], [0, 1], atol=1e-5, err_msg="advantages"
        )

        values = learner.module[ONE].compute_values(batch).detach()
        results = learner.update(episodes=algorithm.env_runner.sample(num_episodes=4))[ONE]
        assert results["num_module_steps_trained"].peek() == 20
        explained = explained_variance(batch["value_targets"][real], values[real])
        assert float(results["vf_explained_var"].peek()) == pytest.approx(explained, abs=1e-5)


@pytest.mark.parametrize("name", ["PPO", "APPO", "IMPALA", "MARWIL", "BC"])
def test_on_the_old_api_stack_no_figure_depends_on_the_padding(name):
    config = config_for(Cell("torch", name, "time-limit", ("lstm",)))
    with built(config.offline_data(input_="sampler")) as algorithm:
        policy = algorithm.get_policy()
        sampled = algorithm.env_runner.sample()[ONE][:8]

        def figures(filler):
            batch = sampled.copy()
            batch["real"] = np.ones(len(batch), bool)
            pad_batch_to_sequences_of_same_size(
                batch, max_seq_len=4, view_requirements=policy.view_requirements
            )
            assert not batch["real"].all()
            batch["obs"][~batch["real"]] = filler
            policy._moving_average_sqd_adv_norm = torch.ones(1)
            policy.loss(policy.model, policy.dist_class, policy._lazy_tensor_dict(batch))
            return policy.stats_fn(batch)

        np.testing.assert_equal(figures(0), figures(5))
