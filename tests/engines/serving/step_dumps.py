"""Makes recorded steps into dumps, and plants mistakes in dumps and in crash logs."""

import copy
import re

import numpy as np


def vllm_dump(step):
    groups, overlaid = {}, set()
    for name, one in step["groups"].items():
        group = {"block_table": one["table"], "cache_shape": one["shape"], **one["sizes"]}
        if one["is_state"]:
            group["state_mode"] = "align" if step["caches_prefixes"] else "none"
            group["page_tokens"] = one["block_size"]
        else:
            group["slots"] = one["slots"]
            group["cache_layout"] = "BHNC" if len(one["shape"]) == 4 else "BNC"
        # The layers of one group have the same blocks, each in a part of its own.
        if one["number"] not in overlaid and one["sizes"]["entry_tokens"] == 1:
            overlaid.add(one["number"])
            group["tensor"] = 0
        groups[name] = group
    keys = "seq_lens query_start_loc max_model_len draft_tokens ranks rank interleave_tokens"
    return {key: step[key] for key in keys.split()} | {"groups": groups}


def sglang_dump(step):
    """Its graphs pad a batch with requests of one token, which write to slot 0."""
    starts, real = step["starts"], len(step["starts"]) - 1
    told = step["groups"]
    # In a graph of a prefill, the batch's lengths are those of the capture.
    of_batch = step["positions"][..., starts[1:] - 1] + 1 if step["is_ragged"] else step["seq_lens"]
    lengths = told["full"]["lengths"] if "full" in told else of_batch
    starts = np.append(starts, np.full(len(lengths) - real, starts[-1]))
    groups = {}
    for name, one in told.items():
        group = {"cache_shape": one["shape"]}
        if name == "state":
            group |= {"block_table": one["table"], "state_mode": "none"}
        elif name == "indptr":
            group |= {"kv_indptr": one["indptr"], "kv_indices": one["indices"], "null_block": 0}
            group |= {"kv_last_page_len": one["last_page_len"], "cache_layout": "SHC"}
            # With its ragged kernel, a prefill has this step's keys at hand.
            group["context_only"] = int(one["indptr"][real] < lengths[:real].sum())
        else:
            group |= {"block_table": one["table"], "window_tokens": one["window_tokens"]}
        groups[name] = group | ({"slots": step["slots"]} if name in ("full", "indptr") else {})
    step = {"seq_lens": lengths, "query_start_loc": starts, "requests": real, "pad_slot": 0}
    return step | {"groups": groups}


def dump_of(step):
    return vllm_dump(step) if step["form"] == "vllm" else sglang_dump(step)


def kind_of(name):
    return name.lstrip("0123456789 ").replace("convolution ", "").replace(" attention", "")


def last_cell(dump, group, row):
    """The array and the index of the cell that holds what a request last wrote, if one does."""
    length = int(dump["seq_lens"][row])
    if "kv_indptr" in group:
        begin, end = group["kv_indptr"][row : row + 2]
        return (group["kv_indices"], end - 1) if end > begin and not group["context_only"] else None
    table = group["block_table"]
    if group.get("ring_tokens") or group.get("state_mode") == "none":
        return table, (row, 0)[: table.ndim]
    if "state_mode" in group:
        return table, (row, (length - 1) // group["page_tokens"])
    rows = group["cache_shape"][group.get("cache_layout", "BN").index("N")]
    # One that this rank writes, which the slots show.
    if "slots" in group and (group.get("entry_tokens", 1) > 1 or dump.get("ranks", 1) > 1):
        own = group["slots"][slice(*dump["query_start_loc"][row : row + 2])]
        if own.max() < 0:
            return None
        return table, (row, list(table[row]).index(own[own >= 0][-1] // rows))
    return table, (row, (length - 1) // rows)


def mistakes_in_dump(dump, random):
    """Yields names, each with a copy of the dump that has that mistake in one group."""
    real = [row for row, length in enumerate(dump["seq_lens"][: dump.get("requests")]) if length]
    for name in dump["groups"]:
        for mistake in ("null cell", "cell past the pool", "another's page", "wrong slot"):
            changed = copy.deepcopy(dump)
            group, row = changed["groups"][name], random.choice(real)
            if mistake == "wrong slot":
                if "slots" not in group or group.get("context_only"):
                    continue
                group["slots"][random.randrange(dump["query_start_loc"][real[-1] + 1])] += 1
            elif (cell := last_cell(changed, group, row)) is None:
                continue
            elif mistake == "another's page":
                others = [last_cell(changed, group, one) for one in real if one != row]
                if not any(others):
                    continue
                table, index = random.choice([one for one in others if one])
                cell[0][cell[1]] = table[index]
            else:
                cell[0][cell[1]] = 0 if mistake == "null cell" else group["cache_shape"][0]
            yield f"{mistake}, {kind_of(name)}", changed


def facts_of_log(log):
    """What someone who knows the model would say of its groups."""
    facts = []
    for number, (manager, tokens) in enumerate(log["groups"] if len(log["groups"]) > 1 else ()):
        if "Mamba" in manager:
            facts += [f"{number}.state_mode={'align' if log['caches_prefixes'] else 'none'}"]
        elif "Circular" in manager:
            facts += [f"{number}.ring_tokens={tokens}"]
        elif "Full" in manager:
            facts += [f"{number}.window_tokens=0"]
    return [word for fact in facts for word in ("--set", fact)]


def mistakes_in_log(log):
    """Each is in the first new request's row of full attention."""
    found = re.search(r",block_ids=\((.*?)\),num_computed_tokens=(\d+)", log["text"])
    if not found:
        return
    rows = [re.findall(r"\d+", row) for row in re.findall(r"\[(.*?)\]", found[1])]
    at, tokens = next((at, one[1]) for at, one in enumerate(log["groups"]) if "Full" in one[0])
    name = re.search(r"req_id=([^,]*),", log["text"])[1]
    scheduled = re.search(rf"num_scheduled_tokens={{(?:[^}}]*, )?{name}: (\d+)", log["text"])
    row = rows[at][: -(-(int(found[2]) + int(scheduled[1])) // tokens)]
    changes = {"a block too few": row[:-1], "the null block": [*row[:-1], "0"]}
    if len(row) > 1:
        changes["a block twice"] = [*row[:-1], row[0]]
    if len(rows) > 1:
        changes["another group's block"] = [*row[:-1], rows[at - 1][-1]]
    for mistake, changed in changes.items():
        lists = (f"[{', '.join(one)}]" for one in [*rows[:at], changed, *rows[at + 1 :]])
        text = log["text"]
        yield f"{mistake}, log", text[: found.start(1)] + ", ".join(lists) + text[found.end(1) :]
