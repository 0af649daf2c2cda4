from typing import Literal

import cyclopts

from docs.generate import animation, api, commands, envs, outputs

Part = Literal["api", "commands", "envs", "outputs", "animation"]
WRITERS = {
    "api": api.write_page,
    "commands": commands.write_page,
    "envs": envs.write_page,
    "outputs": outputs.write_outputs,
    "animation": animation.write_animation,
}


def generate_docs(*parts: Part) -> None:
    """Regenerate `parts`, or all parts. Only `outputs` and `animation` fit models."""
    for part in parts or WRITERS:
        WRITERS[part]()


if __name__ == "__main__":
    cyclopts.run(generate_docs)
