"""The config that is made of an engine's layout."""

from kvproof._engine.layout import Group, Layout, config_of


def fields_of(kind, cell_bytes, kv_heads=0, window_tokens=0, entry_tokens=1):
    page_bytes = 256 // entry_tokens * cell_bytes
    sizes = (8, 256, page_bytes, page_bytes, kv_heads, window_tokens, entry_tokens)
    group = Group("g", kind, 1, "", "uint8", [], [], *sizes)
    config, left_out = config_of(Layout(256, 1024, 4, 0, 8, 0, [group]))
    assert bool(left_out) == (config is None)
    return config and config["groups"][0]


def test_has_chunks_compressed_entries_and_a_compressors_window():
    chunked = fields_of("chunked attention", 512, kv_heads=1, window_tokens=8192)
    assert (chunked["kind"], chunked["chunk_tokens"]) == ("window", 8192)
    assert "window_tokens" not in chunked
    for kind, cell_bytes, ratio in [("pooled attention", 584, 128), ("indexer", 132, 4)]:
        group = fields_of(kind, cell_bytes, entry_tokens=ratio)
        assert group["kind"] == "compressed"
        assert (group["entry_tokens"], group["latent_bytes"]) == (ratio, cell_bytes)
    assert fields_of("compressor's window", 2048, window_tokens=8)["window_tokens"] == 8


def test_has_heads_of_any_size_but_only_latents_of_whole_words():
    group = fields_of("full attention", 2 * 135, kv_heads=2)
    assert (group["kv_heads"], group["head_bytes"], group["value_bytes"]) == (2, 67, 68)
    assert fields_of("full attention", 135) is None
