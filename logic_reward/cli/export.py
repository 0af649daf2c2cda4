from pathlib import Path

from logic_reward.cli.output import print_note


def export_rules(
    directory: Path, /, *, out: Path, strategy: int = 0, overwrite: bool = False
) -> None:
    """Write a saved model's tree as editable text, JSON, an image, Python or a logic program.

    Args:
        directory: The directory of a saved model.
        out: The file to write. Its suffix is the format: .txt, .json, .png, .svg, .py (a function
            that needs only the standard library) or .lp (clingo).
        strategy: The index of the strategy to write.
        overwrite: Replace the file if it exists.
    """
    from logic_reward.api.model import load

    load(directory).export(out, strategy=strategy, overwrite=overwrite)
    print_note(f"Wrote {out}.")
