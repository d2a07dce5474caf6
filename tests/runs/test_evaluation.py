import jax
import numpy as np
import pytest

import jaxrl
from jaxrl.runs.evaluation import Evaluator
from tests.probes import KEY, Scripted, compilations, tiny


class Uneven(Scripted):
    """Its episodes last 1 or 99 steps, by its seed."""

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.length = 1 + 98 * (seed % 2)
        return super().reset(seed=seed)


def test_short_episodes_are_not_favoured():
    train = tiny(env=Uneven)
    result = jaxrl.evaluate(train.policy(train.init(KEY)), episodes=64)
    assert sorted(result.lengths) == [1] * 32 + [99] * 32
    assert result.mean_return == 5 * 50


def test_a_policy_outlives_its_state_and_checks_its_input():
    train = tiny(env="Pendulum-v1")
    state = train.init(KEY)
    policy = train.policy(state)
    train.step(state)
    obs = np.ones((50, 3))
    greedy, sampled = policy.act(obs), policy.act(obs, key=KEY)
    assert greedy.shape == sampled.shape == (50, 1)
    assert np.ptp(greedy) < 1e-6
    assert (sampled.min(), sampled.max()) == (-2, 2)
    with pytest.raises(jaxrl.ConfigError, match=r"obs\[None\]"):
        policy.act(obs[0])


@pytest.mark.parametrize("back_end", ["envpool", "gymnasium"])
def test_later_evaluations_compile_nothing_and_repeat(back_end):
    train = tiny(env=f"{back_end}:CartPole-v1", network=[4])
    learner = train.policy(train.init(KEY)).learner
    evaluator = Evaluator(train.agent, train.source, episodes=6, sample=True)
    first, second = evaluator(learner, KEY).returns.tolist(), jax.random.key(1)
    with compilations() as names:
        other, again = (evaluator(learner, x).returns.tolist() for x in (second, KEY))
    assert not names and first == again != other
