"""Passes over a metadata builder that cannot run without its compiled kernels."""

import traceback
import types
from collections.abc import Collection
from typing import Any

from vllm.v1.attention.backend import AttentionMetadataBuilder
from vllm.v1.worker.utils import AttentionGroup

from kvproof._triton.patching import patched


class _RunnersTables(AttentionMetadataBuilder):  # type: ignore[misc]
    """Hands on what the runner gives every builder."""

    def __init__(self, kv_cache_spec: Any, *_: object, **__: object) -> None:
        self.kv_cache_spec = kv_cache_spec

    def build_for_cudagraph_capture(self, common_attn_metadata: Any) -> Any:
        return self.build(0, common_attn_metadata)

    def build(self, common_prefix_len: int, common_attn_metadata: Any, **_: object) -> Any:
        given = common_attn_metadata
        return types.SimpleNamespace(
            block_table=given.block_table_tensor,
            slot_mapping=given.slot_mapping,
            query_start_loc=given.query_start_loc,
            seq_lens=given.seq_lens,
        )


def pass_over(builders: Collection[str]) -> None:
    """By their classes' names."""
    create = AttentionGroup.create_metadata_builders

    def create_or_stand_in(group: Any, *arguments: Any, **options: Any) -> None:
        if group.backend.get_builder_cls().__name__ not in builders:
            create(group, *arguments, **options)
            return
        # The group itself may split blocks into its kernel's pages.
        with patched(group.backend, get_builder_cls=lambda: _RunnersTables):
            create(group, *arguments, **options)

    AttentionGroup.create_metadata_builders = create_or_stand_in


def layers_passed_over(runner: Any) -> set[str]:
    groups = (group for groups in runner.attn_groups for group in groups)
    return {
        layer
        for group in groups
        if any(isinstance(builder, _RunnersTables) for builder in group.metadata_builders)
        for layer in group.layer_names
    }


def builder_that_raised(error: BaseException) -> str | None:
    owners = (frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__))
    return next(
        (type(one).__name__ for one in owners if isinstance(one, AttentionMetadataBuilder)), None
    )


def builder_of(runner: Any, layer: str) -> str:
    groups = (group for groups in runner.attn_groups for group in groups)
    return next(
        str(one.backend.get_builder_cls().__name__) for one in groups if layer in one.layer_names
    )
