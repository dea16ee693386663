"""A whole training loop inside `jax.jit`: a runner learns to go far, but to rest in time. Needs `jax`.

The policy sees nothing but `spec.features`, so it can only learn when to rest from the automaton's state.
"""

import jax
import jax.numpy as jnp

import masa_spec as ms

SPEC = ms.compile("""
    label running = obs[0] > 0.5
    recovering safety rests: always (running -> F<=3 !running)
""")
ENVIRONMENTS, STEPS, EPISODE, PENALTY, LEARNING_RATE = 512, 40, 20, 3.0, 3.0


def start(state, rows):
    """Resets the marked rows and reads their position 0, at which the runner stands still."""
    return SPEC.observe(SPEC.reset(state, rows), jnp.zeros((ENVIRONMENTS, 1)), where=rows)[0]


def rollout(weights, key):
    def step(carry, key):
        state, clock = carry
        chance = jax.nn.sigmoid(SPEC.features(state) @ weights)
        action = jax.random.bernoulli(key, chance)
        speed, last = action.astype(jnp.float32), clock % EPISODE == EPISODE - 1
        state, costs = SPEC.observe(state, speed[:, None], truncated=last)
        log_chance = jnp.log(jnp.where(action, chance, 1 - chance))
        return (start(state, last), clock + 1), (log_chance, speed, costs[:, 0])

    state = start(SPEC.initial_state(ENVIRONMENTS, xp=jnp), jnp.ones(ENVIRONMENTS, bool))
    _, (log_chances, speeds, costs) = jax.lax.scan(
        step, (state, jnp.arange(ENVIRONMENTS)), jax.random.split(key, STEPS)
    )
    rewards = speeds - PENALTY * costs
    return (log_chances * (rewards - rewards.mean())).mean(), (speeds.mean(), costs.mean())


@jax.jit
def update(weights, key):
    gradient, averages = jax.grad(rollout, has_aux=True)(weights, key)
    return weights + LEARNING_RATE * gradient, averages


def main() -> None:
    weights = jnp.zeros(SPEC["rests"].automaton.num_states)
    for iteration, key in enumerate(jax.random.split(jax.random.key(0), 301)):
        weights, (speed, violations) = update(weights, key)
        if iteration % 100 == 0:
            print(f"iteration {iteration:3}: speed {speed:.2f}, violations a step {violations:.4f}")
    assert speed > 0.7 and violations < 0.005


if __name__ == "__main__":
    main()
