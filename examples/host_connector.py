"""A KV connector for vLLM that keeps blocks in pinned memory, and moves them with torch.

It is for models whose layers all have full attention, on vLLM 0.35 or later. To check it:

    PYTHONPATH=examples kvproof check -- vllm serve MODEL --kv-transfer-config '{"kv_role":
        "kv_both", "kv_connector": "HostConnector", "kv_connector_module_path": "host_connector"}'
"""

import collections
import dataclasses
from typing import Any

import torch
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorMetadata,
)

HOST_BLOCKS = 32


@dataclasses.dataclass
class Moves(KVConnectorMetadata):  # type: ignore[misc]
    """Each is a block of the card's, and its row on the host."""

    loads: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    stores: list[tuple[int, int]] = dataclasses.field(default_factory=list)


class HostConnector(KVConnectorBase_V1):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, role: Any, kv_cache_config: Any) -> None:
        super().__init__(vllm_config, role, kv_cache_config)
        self.block_tokens = vllm_config.cache_config.block_size
        self.rows: collections.OrderedDict[bytes, int] = collections.OrderedDict()  # By hash.
        self.admitted: dict[str, tuple[Any, list[int]]] = {}
        self.hits: dict[str, dict[int, int]] = {}  # Rows, by column.
        self.moves = Moves()

    # The scheduler's half.

    def get_num_new_matched_tokens(self, request: Any, computed_tokens: int) -> tuple[int, bool]:
        hits = self.hits[request.request_id] = {}
        columns = (request.num_tokens - 1) // self.block_tokens
        for column in range(computed_tokens // self.block_tokens, columns):
            if request.block_hashes[column] not in self.rows:
                break
            hits[column] = self.rows[request.block_hashes[column]]
        return len(hits) * self.block_tokens, False

    def update_state_after_alloc(self, request: Any, blocks: Any, loaded_tokens: int) -> None:
        (table,) = blocks.get_block_ids()
        hits = self.hits.pop(request.request_id, {})
        if loaded_tokens:
            self.moves.loads += [(table[column], row) for column, row in hits.items()]
        self.admitted[request.request_id] = request, table

    def build_connector_meta(self, step: Any) -> Moves:
        """It stores the blocks that a request has filled after its first step."""
        for name, (request, table) in self.admitted.items():
            tokens = request.num_computed_tokens + step.num_scheduled_tokens.get(name, 0)
            filled = min(tokens, request.num_tokens) // self.block_tokens
            for key, block in zip(request.block_hashes[:filled], table, strict=False):
                if key not in self.rows:
                    is_full = len(self.rows) == HOST_BLOCKS
                    self.rows[key] = self.rows.popitem(last=False)[1] if is_full else len(self.rows)
                    self.moves.stores.append((block, self.rows[key]))
        self.admitted.clear()
        moves, self.moves = self.moves, Moves()
        return moves

    # The worker's half. All copies are on one stream, so they keep their order.

    def register_kv_caches(self, caches: dict[str, Any]) -> None:
        self.caches, self.copy_stream = caches, torch.cuda.Stream()
        self.on_host = {
            name: torch.empty((HOST_BLOCKS, *cache.shape[1:]), dtype=cache.dtype, pin_memory=True)
            for name, cache in caches.items()
        }

    def start_load_kv(self, *_: object, **__: object) -> None:
        loads = self._get_connector_metadata().loads
        self._copy(
            [
                (cache[block], self.on_host[name][row])
                for name, cache in self.caches.items()
                for block, row in loads
            ]
        )

    def wait_for_save(self) -> None:
        stores = self._get_connector_metadata().stores
        self._copy(
            [
                (self.on_host[name][row], cache[block])
                for name, cache in self.caches.items()
                for block, row in stores
            ]
        )

    def _copy(self, pairs: list[tuple[Any, Any]]) -> None:
        self.copy_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.copy_stream):
            for target, source in pairs:
                target.copy_(source, non_blocking=True)
        torch.cuda.current_stream().wait_stream(self.copy_stream)

    def wait_for_layer_load(self, *_: object) -> None:
        pass

    def save_kv_layer(self, *_: object, **__: object) -> None:
        pass
