from pathlib import Path

from logic_reward.cli.output import print_note, print_result


def edit_model(
    directory: Path,
    /,
    *,
    out: Path,
    rules: Path | None = None,
    rule_count: int | None = None,
    strategy: int = 0,
    overwrite: bool = False,
) -> None:
    """Save a copy of a model with different rules. The copy has no PPO policy for them.

    Args:
        directory: The directory of a saved model.
        out: The directory to save the copy in.
        rules: An edited text file from `export`.
        rule_count: Use the row of `show --sizes` that has this many rules.
        strategy: The index of the strategy to change.
        overwrite: Replace a model that already exists in the output directory.
    """
    from logic_envs.core.files import read_limited
    from logic_reward.api.model import load
    from logic_reward.rules.limits import MAX_TEXT_LENGTH
    from logic_reward.rules.text.spans import RuleSyntaxError

    model = load(directory)
    if rules is not None and rule_count is None:
        try:
            model = model.with_rules(
                read_limited(rules, MAX_TEXT_LENGTH).decode(), strategy=strategy
            )
        except UnicodeDecodeError as error:
            raise ValueError(f"{rules} is not UTF-8 text. Save it in that encoding.") from error
        except RuleSyntaxError as error:
            raise ValueError(f"{rules}, {error}") from error
    elif rule_count is not None and rules is None:
        model = model.with_size(rule_count, strategy=strategy)
    else:
        raise ValueError("Pass either --rules or --rule-count.")
    model.save(out, overwrite=overwrite)
    print_note(f"Saved the model in {out}.")
    print_result(model)
