"""Small torch programs, with what CUDA and torch say of each. They run on the model or on a card.

The argument is "model" or "card". It prints each program that does otherwise, and then a count.
"""

import sys
from types import SimpleNamespace

import torch

SIZE = 8
BUSY_CYCLES = 10**8


def tensors():
    made = SimpleNamespace(
        card=torch.zeros(SIZE, device="cuda"),
        other=torch.zeros(SIZE, device="cuda"),
        index=torch.arange(SIZE, device="cuda"),
        mask=torch.ones(SIZE, dtype=torch.bool, device="cuda"),
        pinned=torch.zeros(SIZE, pin_memory=True),
        strided=torch.zeros(2 * SIZE, pin_memory=True)[::2],
        turned=torch.zeros((2, SIZE // 2), pin_memory=True).t(),
        plain=torch.zeros(SIZE),
        side=torch.cuda.Stream(),
    )
    torch.cuda.synchronize()
    return made


# Whether the host waits for earlier work of the stream.
WAITS = {
    "t.card.add_(1)": False,
    "t.card.copy_(t.other)": False,
    "t.card.copy_(t.pinned, non_blocking=True)": False,
    "t.card.copy_(t.plain, non_blocking=True)": False,
    "t.card.copy_(t.strided, non_blocking=True)": False,
    "t.card.copy_(t.pinned)": True,
    "t.card.copy_(t.plain)": True,
    "t.pinned.copy_(t.card, non_blocking=True)": False,
    "t.plain.copy_(t.card, non_blocking=True)": True,
    "t.strided.copy_(t.card, non_blocking=True)": True,
    "t.turned.copy_(t.card.view(2, -1).t(), non_blocking=True)": False,
    "t.turned.copy_(t.card.view(-1, 2), non_blocking=True)": True,
    "t.card.view(2, -1).t().to('cpu', non_blocking=True)": False,
    "t.pinned.copy_(t.card)": True,
    "t.card.to('cpu', non_blocking=True)": False,
    "t.plain.to('cuda', non_blocking=True)": False,
    "t.plain.cuda()": True,
    "t.card.cpu()": True,
    "t.card.tolist()": True,
    "t.card[0].item()": True,
    "bool(t.card[0])": True,
    "t.card.sum()": False,
    "t.card.nonzero()": True,
    "t.card[t.index]": False,
    "t.card[t.mask]": True,
    "t.card[[1, 2]]": True,
    "t.card[t.index[0]]": True,
    "t.card[0] = 1": True,
    "t.card[:2] = 1": False,
    "t.card[t.mask] = 1": False,
    "t.card[t.index] = 1": True,
    "t.card[t.index] = t.other": False,
    "t.card.index_fill_(0, t.index, 1)": False,
    "t.card.repeat_interleave(t.index)": True,
    "t.card.repeat_interleave(t.index, output_size=28)": False,
    "torch.zeros(4, device='cuda')": False,
    "torch.tensor([1, 2], device='cuda')": True,
    "torch.cuda.current_stream().synchronize()": True,
    "torch.cuda.synchronize()": True,
    "t.side.synchronize()": False,
    "torch.cuda.Event().synchronize()": False,
}


def waits(statement, busy):
    t = tensors()
    busy()
    event = torch.cuda.current_stream().record_event()
    exec(statement, {"t": t, "torch": torch})
    return event.query()


# Each of these returns a tensor of ones, unless it lacks its guard and the card is slow.


def kernel_after_another_streams(t, busy, is_guarded):
    with torch.cuda.stream(t.side):
        busy()
        t.card.fill_(1)
    if is_guarded:
        torch.cuda.current_stream().wait_stream(t.side)
    return t.card.clone()


def operator_after_another_streams(t, busy, is_guarded):
    with torch.cuda.stream(t.side):
        busy()
        torch.ops.aten.index_fill_(t.card, 0, t.index, 1)
    if is_guarded:
        torch.cuda.current_stream().wait_stream(t.side)
    return t.card.clone()


def event_stands_for_earlier_work_alone(t, busy, is_guarded):
    with torch.cuda.stream(t.side):
        early = t.side.record_event()
        busy()
        t.card.fill_(1)
        late = t.side.record_event()
    (late if is_guarded else early).wait()
    return t.card.clone()


def wait_takes_the_event_as_it_is_then(t, busy, is_guarded):
    event = torch.cuda.Event()
    event.wait()
    with torch.cuda.stream(t.side):
        busy()
        t.card.fill_(1)
        event.record()
    if is_guarded:
        event.wait()
    return t.card.clone()


def order_passes_through_a_third_stream(t, busy, is_guarded):
    third = torch.cuda.Stream()
    with torch.cuda.stream(t.side):
        busy()
        t.card.fill_(1)
    if is_guarded:
        third.wait_stream(t.side)
    torch.cuda.current_stream().wait_stream(third)
    return t.card.clone()


def write_before_a_late_read(t, busy, is_guarded):
    t.card.fill_(1)
    t.side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(t.side):
        busy()
        t.other.copy_(t.card)
    if is_guarded:
        torch.cuda.current_stream().wait_stream(t.side)
    t.card.zero_()
    return t.other


def only_shared_bytes_clash(t, busy, is_guarded):
    t.card[:4].fill_(1)
    t.side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(t.side):
        busy()
        t.other[:4].copy_(t.card[:4])
    t.card[4 if is_guarded else 3 :].zero_()
    return t.other[:4]


def upload_reads_pinned_memory_late(t, busy, is_guarded):
    t.pinned.fill_(1)
    busy()
    t.card.copy_(t.pinned, non_blocking=True)
    if is_guarded:
        torch.cuda.current_stream().synchronize()
    t.pinned.numpy()[:] = 0
    return t.card


def upload_reads_other_memory_at_once(t, busy, is_guarded):
    source = (t.plain if is_guarded else t.pinned).fill_(1)
    busy()
    t.card.copy_(source, non_blocking=True)
    source.zero_()
    return t.card


def download_lands_late(t, busy, is_guarded):
    t.card.fill_(1)
    busy()
    t.pinned.copy_(t.card, non_blocking=True)
    event = torch.cuda.current_stream().record_event()
    while is_guarded and not event.query():
        pass
    return t.pinned.clone()


def freed_memory_is_reused_at_once(t, busy, is_guarded):
    ones = torch.ones(SIZE, device="cuda")
    t.side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(t.side):
        busy()
        t.other.copy_(ones)
    if is_guarded:
        ones.record_stream(t.side)
    del ones
    t.successors = [torch.zeros(SIZE, device="cuda") for _ in range(SIZE)]
    return t.other


def graph_keeps_the_buffers_of_its_capture(t, _, is_guarded):
    graph, captured = torch.cuda.CUDAGraph(), t.card
    with torch.cuda.graph(graph):
        result = t.card * 1
    t.card = captured.fill_(1) if is_guarded else torch.ones_like(captured)
    graph.replay()
    return result.clone()


def graph_keeps_the_numbers_of_its_capture(t, _, is_guarded):
    graph, t.count = torch.cuda.CUDAGraph(), SIZE if is_guarded else 1
    with torch.cuda.graph(graph):
        t.card[: t.count].add_(1)
    t.count = SIZE
    graph.replay()
    return t.card


GUARDED = (
    kernel_after_another_streams,
    operator_after_another_streams,
    event_stands_for_earlier_work_alone,
    wait_takes_the_event_as_it_is_then,
    order_passes_through_a_third_stream,
    write_before_a_late_read,
    only_shared_bytes_clash,
    upload_reads_pinned_memory_late,
    upload_reads_other_memory_at_once,
    download_lands_late,
    freed_memory_is_reused_at_once,
    graph_keeps_the_buffers_of_its_capture,
    graph_keeps_the_numbers_of_its_capture,
)


def gives_ones(program, busy, is_guarded):
    t = tensors()
    result = program(t, busy, is_guarded)
    torch.cuda.synchronize()
    return set(result.tolist()) == {1}


def on_a_card(use, *arguments):
    # A first run loads kernels and allocates, and both of those may wait.
    use(arguments[0], lambda: torch.cuda._sleep(1), *arguments[1:])
    return use(arguments[0], lambda: torch.cuda._sleep(BUSY_CYCLES), *arguments[1:])


def on_the_model(use, *arguments):
    from kvproof._engine.device.work import DEVICE

    DEVICE.start_afresh()
    DEVICE.delay(1)
    answer = use(arguments[0], lambda: torch.zeros(1, device="cuda"), *arguments[1:])
    return answer and not DEVICE.findings()


def main(where):
    if where == "model":
        from kvproof._engine.cards import CARDS
        from kvproof._engine.device.standing_in import stand_in_for, use_cards

        stand_in_for(CARDS["h100"])
        use_cards()
    run = on_the_model if where == "model" else on_a_card
    wrong = [one for one, expected in WAITS.items() if run(waits, one) != expected]
    wrong += [
        f"{program.__name__}({is_guarded=})"
        for program in GUARDED
        for is_guarded in (True, False)
        if run(gives_ones, program, is_guarded) != is_guarded
    ]
    count = len(WAITS) + 2 * len(GUARDED)
    print(*wrong, f"{count - len(wrong)} of {count} agree", sep="\n")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
