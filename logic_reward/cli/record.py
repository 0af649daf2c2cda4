from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from logic_reward.cli.envs import select_env
from logic_reward.cli.output import print_note

if TYPE_CHECKING:
    import gymnasium as gym

    from logic_reward.api.model import Model

# Every frame is held in memory until the GIF is written.
MAX_SIZE = 100
_MAX_STEPS, _MAX_FRAME_RATE = 1_000, 25


def record_episode(
    directory: Path,
    /,
    *,
    out: Path,
    env: str | None = None,
    env_kwargs: str | None = None,
    size: int | None = None,
    kind: Literal["ppo", "rules"] | None = None,
    strategy: int = 0,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Record one episode as a GIF, captioned with the rule that selected each move.

    Args:
        directory: The directory of a saved model.
        out: The GIF file to write.
        env: The id of any registered env that renders `rgb_array`, or MODULE:ID. At most 1000
            steps are recorded. [default: the model's]
        env_kwargs: Keyword arguments for `gym.make`, as a JSON object.
        size: For an env of the suite, the problem size, at most 100. [default: 8]
        kind: Run the printed rules, or `ppo`: an SB3 policy that selects actions by the rules (by
            its network, for a model saved by 0.3.0 or earlier). [default: the model's policy]
        strategy: The index of the strategy to run.
        seed: The seed of the instance.
        overwrite: Replace the file if it exists.
    """
    if out.suffix.lower() not in (".gif", ""):
        raise ValueError(f"--out must end in .gif, got {out}.")
    if size is not None and size > MAX_SIZE:
        raise ValueError(f"--size must be at most {MAX_SIZE}, got {size}.")
    from logic_envs.core.demonstrations import MAX_SEED
    from logic_envs.core.options import check_integer
    from logic_reward.api.model import load
    from logic_reward.api.policy_weights import select_policy_weights
    from logic_reward.storage.files import check_new_file

    check_integer("seed", seed, 0, MAX_SEED)
    check_new_file(out, overwrite=overwrite)
    model = load(directory)
    _, size, environment = select_env(
        model, env, env_kwargs, {"size": size}, render_mode="rgb_array"
    )
    record = _record_suite_episode if size else _record_rendered_episode
    weights = select_policy_weights(model.policy_weights, strategy)
    # A `ppo` policy that follows the rules would take the same actions, after importing torch.
    kind = kind or ("ppo" if weights and not model.about.get("policy_follows_rules") else "rules")
    policy = model.policy(environment, kind, strategy=strategy)
    print_note(f"Wrote {out}: {record(model, environment, policy, strategy, seed, out)}.")


def _record_suite_episode(
    model: Model, env: gym.Env, policy: Any, strategy: int, seed: int, out: Path
) -> str:
    from logic_envs.core.animation import save_gif
    from logic_envs.core.demonstrations import roll_out
    from logic_reward.api.evaluation import make_actor
    from logic_reward.rules.evaluate import explain_actions

    (episode,) = roll_out(env, make_actor(policy), 1, seed)
    captions = explain_actions(
        model.tree(strategy), model.vocabulary.facts(episode.obs[:-1]), episode.acts
    )
    moves = "1 move" if len(episode) == 1 else f"{len(episode)} moves"
    outcome = f"solved in {moves}" if episode.terminal else "not solved"
    save_gif(env, episode.obs, [*captions, outcome], out)
    return outcome


def _record_rendered_episode(
    model: Model, env: gym.Env, policy: Any, strategy: int, seed: int, out: Path
) -> str:
    import numpy as np

    from logic_envs.core.animation import make_captioned_frame, write_gif
    from logic_reward.data.memory import augment_batch
    from logic_reward.data.spaces import split_batch, wrap_in_batch
    from logic_reward.rules.evaluate import explain_actions
    from logic_reward.rules.returns import format_return

    if "rgb_array" not in env.metadata.get("render_modes", ()):
        raise ValueError(f"{env.unwrapped} has no render mode rgb_array, which a GIF needs.")
    frame_rate = env.metadata.get("render_fps") or _MAX_FRAME_RATE
    stride, state = math.ceil(frame_rate / _MAX_FRAME_RATE), None
    observation, _ = env.reset(seed=seed)
    tree, frames, total_reward = model.tree(strategy), [], 0.0
    for step in range(_MAX_STEPS):
        batch = wrap_in_batch(env.observation_space, observation)
        observations = split_batch(env.observation_space, batch)
        actions, state = policy.predict(observations, state, deterministic=True)
        if step % stride == 0:
            facts = model.vocabulary.facts(
                augment_batch(batch, state.registers) if state else batch
            )
            (caption,) = explain_actions(tree, facts, tree.distribution.encode_actions(actions))
            frames.append(make_captioned_frame(np.asarray(env.render()), caption))
        observation, reward, terminated, truncated, _ = env.step(actions[0])
        total_reward += float(reward)
        if terminated or truncated:
            break
    outcome = f"return {format_return(total_reward, None)} after step {step + 1}"
    frames.append(make_captioned_frame(np.asarray(env.render()), outcome))
    write_gif(frames, out, stride / frame_rate)
    return outcome
