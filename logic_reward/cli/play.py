from contextlib import redirect_stdout
from pathlib import Path

from logic_reward.cli.envs import make_env
from logic_reward.cli.output import get_result_stream, print_note


def play_env(
    env: str,
    /,
    *,
    out: Path,
    size: int = 5,
    episodes: int | None = None,
    terminal: bool = False,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Play an env interactively, and save the episodes as demonstrations for `fit`.

    Args:
        env: LogicBlocksWorld-v0, LogicSorting-v0 or LogicShortestPath-v0.
        out: The JSON file to write. It is saved after every episode.
        size: The problem size.
        episodes: The number of episodes. [default: until you quit]
        terminal: Read moves from the terminal, even if a display is available.
        seed: The seed of the instances.
        overwrite: Replace the file if it exists.
    """
    import logic_envs
    from logic_envs.core import play as game
    from logic_reward.storage.files import check_new_file

    check_new_file(out, overwrite=overwrite)
    environment = make_env(env, size=size)
    recorded: list[logic_envs.Episode] = []
    session = game.play(environment, episodes, terminal=terminal or None, seed=seed)
    # The terminal interface prints its states and prompts, which are this subcommand's output.
    with redirect_stdout(get_result_stream()):
        for episode in session:
            recorded.append(episode)
            logic_envs.save_episodes(
                out, environment, recorded, overwrite=overwrite or len(recorded) > 1
            )
    if recorded:
        print_note(
            f"Saved {len(recorded)} episodes. Learn from them: logic-reward fit {out} --out DIR"
        )
    else:
        print_note("No episode was finished, so nothing was saved.")
