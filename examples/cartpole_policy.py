"""A linear controller for CartPole-v1, for `masa-spec eval --policy examples/cartpole_policy.py:balance`."""


def balance(obs):
    position, speed, angle, angular_speed = obs
    return int(0.1 * position + 0.3 * speed + 4 * angle + angular_speed > 0)


if __name__ == "__main__":
    import masa_spec as ms

    print(ms.evaluate(__file__.replace("_policy.py", ".masa"), "CartPole-v1", balance, episodes=100))
