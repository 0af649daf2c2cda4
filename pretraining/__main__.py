"""Collect decoding steps towards planted rules, and train the network to predict them."""

from pathlib import Path

import cyclopts
import joblib
import numpy as np
import torch
from safetensors.torch import save_file

from logic_reward.search.generator.decoding import Step, decode_tree
from logic_reward.search.generator.features import GAIN_FEATURE
from logic_reward.search.generator.network import WEIGHTS_PATH, TreeNetwork
from logic_reward.search.local_search import fit_smaller_sizes
from pretraining.tasks import sample_task

Example = tuple[np.ndarray, np.ndarray]
"""The features of a step's options, and the mask of the correct ones."""

_BATCH_SIZE, _LEARNING_RATE = 128, 3e-3
_GREEDY_RATE = 0.3
_VALIDATION_SHARE = 0.05


def collect_examples(seed: int, is_decision_list: bool = False) -> list[Example]:
    """Decode one task's planted rules. Some steps are greedy, so that others follow errors."""
    rng, examples = np.random.default_rng(seed), list[Example]()
    evaluator, planted = sample_task(rng, is_decision_list=is_decision_list)
    # Only the rules that the decisions reveal are targets.
    evaluator.fit([planted])
    fit_smaller_sizes(evaluator)
    targets = evaluator.best.rules

    def select_target(step: Step) -> int:
        if (mask := step.mask_options(targets)).any():
            examples.append((step.features, mask))
            if rng.random() > _GREEDY_RATE:
                return int(mask.argmax())
        return int(step.features[:, GAIN_FEATURE].argmax())

    decode_tree(evaluator, evaluator.fit([()])[0], select_target)
    return examples


def train_network(examples: list[Example], epoch_count: int) -> TreeNetwork:
    torch.manual_seed(0)
    network, rng = TreeNetwork(), np.random.default_rng(0)
    split = int(_VALIDATION_SHARE * len(examples))
    validation, training = examples[:split], examples[split:]
    batch_count = len(training) // _BATCH_SIZE
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, epoch_count * batch_count
    )

    def compute_loss(batch: list[Example]) -> torch.Tensor:
        return -network.compute_log_likelihoods(*zip(*batch, strict=True)).mean()

    for epoch in range(epoch_count):
        for indices in np.array_split(rng.permutation(len(training)), batch_count):
            optimiser.zero_grad()
            compute_loss([training[index] for index in indices]).backward()
            optimiser.step()
            schedule.step()
        print(f"Epoch {epoch + 1}: validation loss {compute_loss(validation).item():.3f}")
    return network


def pretrain_generator(
    *, tasks: int = 4500, epochs: int = 12, jobs: int = 1, out: Path = WEIGHTS_PATH
) -> None:
    """Train the tree generator, and replace its shipped weights.

    Args:
        tasks: The number of generated tasks.
        epochs: The number of passes over their decoding steps.
        jobs: The number of processes that generate tasks.
        out: The file to write.
    """
    torch.set_num_threads(1)
    # The last third are decision lists.
    results = joblib.Parallel(jobs)(
        joblib.delayed(collect_examples)(seed, 3 * seed >= 2 * tasks) for seed in range(tasks)
    )
    examples = [example for result in results for example in result]
    print(f"{len(examples):,} steps in {tasks:,} tasks")
    save_file(train_network(examples, epochs).state_dict(), out)


if __name__ == "__main__":
    cyclopts.run(pretrain_generator)
