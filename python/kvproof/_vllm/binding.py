"""Tells the judge of each rank's caches, and which of them are to hold the same cells."""

from typing import Any

from kvproof._triton.raw_pointers import expect_pointers_into
from kvproof._vllm import builders
from kvproof._vllm.caches import Cache, Unreadable, by_head, caches_of, has_cache
from kvproof._vllm.passes import Passes, Stamps


class Binding:
    def __init__(self, stamps: Stamps, left_out: dict[str, str], are_heads_regrouped: bool) -> None:
        """`left_out` has layers that are not to be checked, and why."""
        self.stamps, self.left_out, self.are_heads_regrouped = stamps, left_out, are_heads_regrouped
        self.unchecked: dict[str, str] = {}
        self._firsts: dict[tuple[str, str, int], int] = {}

    def add(self, passes: Passes, rank: int, where: str) -> None:
        """Once its pool is bound. `rank` is among the tensor-parallel ones."""
        passes.without_builder = builders.layers_passed_over(passes.runner)
        groups = [group for own in passes.runner.attn_groups for group in own]
        with_cache = {name for group in groups for name in group.layer_names}
        with_cache |= {name for name, module in passes.modules.items() if has_cache(module)}
        known = len(self.stamps.caches)
        for model, names in enumerate(passes.layers):
            for name in (name for name in names if name in with_cache):
                try:
                    found = self._caches_of(passes, name)
                except Unreadable as why:
                    self.unchecked[name] = str(why)
                    continue
                passes.ids[name] = []
                for cache in found:
                    cache.layer.is_drafters = model > 0
                    self._add_cache(passes, cache, rank, where)
        expect_pointers_into([cache.tensor for cache in self.stamps.caches[known:]])

    def _caches_of(self, passes: Passes, name: str) -> list[Cache]:
        module, drafts = passes.modules[name], passes.config.speculative_config
        if not has_cache(module):
            raise Unreadable("no cache bound to them")
        if name in self.left_out:
            raise Unreadable(self.left_out[name])
        found = caches_of(name, module, drafts.num_speculative_tokens if drafts else 0)
        first = found[0].layer
        if name in passes.without_builder and (first.is_state or first.entry_tokens > 1):
            raise Unreadable("slots that only their builder knows")
        return (
            by_head(found[0], module) if self.are_heads_regrouped and not first.is_state else found
        )

    def _add_cache(self, passes: Passes, cache: Cache, rank: int, where: str) -> None:
        layer, parallel = cache.layer, passes.config.parallel_config
        module, own_ids = passes.modules[layer.name], passes.ids[layer.name]
        if layer.is_state:
            part = 0 if self.are_heads_regrouped else rank
        else:
            part = _first_head(passes.config, module, rank) + len(own_ids)
            if (ranks := parallel.decode_context_parallel_size) > 1:
                run_cells = max(parallel.cp_kv_cache_interleave_size // layer.entry_tokens, 1)
                layer.share_context(ranks, rank % ranks, run_cells)
        head = [f"head {part}"] * (self.are_heads_regrouped and not layer.is_state)
        layer.part = " ".join([*head, *[f"on {where}"] * bool(where)])
        if owner := getattr(module, "kv_sharing_target_layer_name", None):
            layer.reads_layer = passes.ids[owner][len(own_ids)]
        own_ids.append(len(self.stamps.caches))
        layer.same_as = self._firsts.setdefault((layer.name, layer.kind, part), own_ids[-1])
        self.stamps.caches.append(cache)


def _first_head(config: Any, module: Any, rank: int) -> int:
    """Ranks share a head where there are too few, and all have the same latents."""
    if config.model_config.use_mla or not hasattr(module, "num_kv_heads"):
        return 0
    heads = config.model_config.get_total_num_kv_heads()
    sharers = max(config.parallel_config.tensor_parallel_size // heads, 1)
    return int(rank // sharers * module.num_kv_heads)
