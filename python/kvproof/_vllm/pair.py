"""Two engines behind a proxy: one computes each prompt, and the other loads that and decodes."""

from typing import Any

from kvproof import _core
from kvproof._engine.adapter import Ending, Returned
from kvproof._vllm.clients import Clients

# What vLLM's own proxies send with a prompt.
FOR_THE_PREFILL = {
    "do_remote_decode": True,
    "do_remote_prefill": False,
    **dict.fromkeys(("remote_engine_id", "remote_block_ids", "remote_host", "remote_port")),
}


class Proxy:
    def __init__(self, prefill: Clients, decode: Clients) -> None:
        self.prefill, self.decode = prefill, decode
        self.prefilling: dict[int, _core.EngineArrival] = {}

    def submit(self, arrival: _core.EngineArrival) -> None:
        self.prefilling[arrival.request] = arrival
        self.prefill.submit(arrival, dict(FOR_THE_PREFILL), max_tokens=1)

    def abort(self, request: int) -> None:
        (self.prefill if self.prefilling.pop(request, None) else self.decode).abort(request)

    def passed_on(self, output: Any, returned: Returned) -> Returned:
        """Of the prefilling engine's. The token that it has sampled is thrown away."""
        if returned.ending != Ending.TURN or returned.request not in self.prefilling:
            return returned._replace(tokens=[])
        self.decode.submit(self.prefilling.pop(returned.request), output.kv_transfer_params)
        return Returned(returned.request, [], Ending.PREFILL)
