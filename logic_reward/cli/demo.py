import textwrap

from logic_reward.cli.envs import make_env
from logic_reward.cli.output import print_note, print_result, print_scores

ENV_ID = "LogicBlocksWorld-v0"
_LEGEND = """
Each rule reads `what it achieves ← action, conditions`, and the larger weight wins.
move(X,Y) puts block X on Y, and a block is placed once it and all below it match the goal.
"Head follows" is how often a rule achieved its effect, and "base" how often that held anyway."""


def run_demo() -> None:
    """Learn BlocksWorld on 8 blocks, solve it with 80, then explain a log. No file is written."""
    _run_blocks_demo()
    _run_log_demo()


def _run_blocks_demo() -> None:
    import logic_envs
    import logic_reward

    print_note("Learning from 200 episodes of 8 blocks, in which 10% of the moves are random...")
    env = make_env(ENV_ID)
    model = logic_reward.fit(logic_envs.demonstrate(env, 200, noise=0.1), env)
    print_result(model.rules)
    print_result(_LEGEND)
    print_result("\nOn 50 new instances of 80 blocks:")
    print_scores(logic_reward.evaluate(model, make_env(ENV_ID, size=80), episodes=50))


def _run_log_demo() -> None:
    import logic_reward
    from logic_reward.data.example import EXAMPLE_RULES, example_log

    description = (
        f"A generated log, with no real patients. Its simulated clinicians mostly {EXAMPLE_RULES}."
    )
    print_result(f"\n{textwrap.fill(description, 100)}\n")
    print_result(logic_reward.fit(example_log(), episode="stay", time="hour", action="treatment"))
