"""vLLM's KVCacheManager on the trace, as bench/manager.cc serves it. Prints JSON."""

import json
import resource
import sys
import time
from pathlib import Path

import torch
import vllm
from vllm.utils.hashing import sha256
from vllm.v1 import kv_cache_interface as specs
from vllm.v1.core.kv_cache_manager import KVCacheManager
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager
from vllm.v1.request import Request

BLOCK_TOKENS = 16
ID_TOKENS = 512


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def serve(trace: Path, blocks: int) -> dict[str, object]:
    lines = [json.loads(line) for line in trace.read_text().splitlines()]
    before = peak_megabytes()
    spec = specs.AttentionSpec(BLOCK_TOKENS, num_kv_heads=1, head_size=1, dtype=torch.float32)
    kind = specs.ManagerConfig(FullAttentionManager, FullAttentionManager.Params())
    group = specs.KVCacheGroup({"layer": spec}, kind, BLOCK_TOKENS)
    # One more, for its null block.
    layout = specs.KVCacheConfig(blocks + 1, [], [group])
    manager = KVCacheManager(layout, 262_144, BLOCK_TOKENS, BLOCK_TOKENS)
    init_none_hash(sha256)
    hasher = get_request_block_hasher(BLOCK_TOKENS, sha256)
    sampling = vllm.SamplingParams(max_tokens=1)
    seconds, tokens, hit_tokens = 0.0, 0, 0
    for line in lines:
        prompt: list[int] = []
        for first in line["hash_ids"]:
            prompt += range(first, first + ID_TOKENS)
        del prompt[line["input_length"] :]
        request = Request("0", prompt, sampling, None)
        start = time.perf_counter()
        request.block_hashes = hasher(request)
        cached, hit, _ = manager.get_computed_blocks(request)
        if manager.allocate_slots(request, len(prompt) - hit, hit, cached) is None:
            raise RuntimeError("vLLM refused a request")
        manager.free(request)
        manager.take_new_block_ids()
        seconds += time.perf_counter() - start
        tokens += len(prompt)
        hit_tokens += hit
    return {
        "tokens_per_second": tokens / seconds,
        "hit_tokens": hit_tokens,
        "megabytes": peak_megabytes() - before,
        "label": f"vLLM {vllm.__version__}",
    }


if __name__ == "__main__":
    print(json.dumps({"manager/trace/320000": serve(Path(sys.argv[1]), 320_000)}))
