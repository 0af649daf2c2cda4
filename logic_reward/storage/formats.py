"""The kinds of archive. Each migration raises its kind's format version by one."""

from logic_reward.storage import schema
from logic_reward.storage.archive import Archive
from logic_reward.storage.migrations import (
    migrate_checkpoint_v1,
    migrate_diagnoses_v1,
    migrate_model_v1,
    migrate_model_v2,
    migrate_recovered_reward_v2,
    migrate_trees,
)

MODEL_ARCHIVE = Archive("model", 3, schema.ModelSchema, {1: migrate_model_v1, 2: migrate_model_v2})
REWARD_NET_ARCHIVE = Archive("reward", 2, schema.RewardNetSchema, {1: migrate_trees})
RECOVERED_REWARD_ARCHIVE = Archive(
    "recovered-reward",
    3,
    schema.RecoveredRewardSchema,
    {1: migrate_trees, 2: migrate_recovered_reward_v2},
)
CHECKPOINT_ARCHIVE = Archive("checkpoint", 2, schema.CheckpointSchema, {1: migrate_checkpoint_v1})
DIAGNOSES_ARCHIVE = Archive("diagnoses", 2, schema.DiagnosesSchema, {1: migrate_diagnoses_v1})
