"""The paper's tree generator (3.2): a pretrained Transformer that decodes rules from statistics."""

from logic_reward.search.generator.proposer import TreeGenerator

__all__ = ["TreeGenerator"]
