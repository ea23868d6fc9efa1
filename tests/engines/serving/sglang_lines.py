"""Deployments across SGLang's features."""

from checks import Line, model_file

LLAMA, OSS, QWEN = "llama-3.1-8b", "gpt-oss-20b", "qwen3.5-35b-a3b"
GEMMA, KIMI, DEEPSEEK = "gemma-4-26b-a4b", "kimi-k2.6-nvfp4", "deepseek-v3.2"
TRITON, FLASHINFER = "--attention-backend triton", "--attention-backend flashinfer"
HICACHE = "--enable-hierarchical-cache --hicache-ratio 2"
PYTHON_TREE = "SGLANG_UNIFIED_RADIX_TREE_CORE_BACKEND=python"
NGRAM = "--speculative-algorithm NGRAM --speculative-num-draft-tokens 6"


def line(model, flags="", **more):
    return Line(model, flags, engine="sglang", **more)


def pair(model, flags="", decode_flags=""):
    decode = f"{flags} {decode_flags} --disaggregation-mode decode"
    return line(model, f"{flags} --disaggregation-mode prefill", decode_flags=decode)


def drafts(algorithm, beams=1):
    flags = f"--speculative-algorithm {algorithm} --speculative-num-steps 3"
    flags += f" --speculative-eagle-topk {beams} --speculative-num-draft-tokens {2 + 2 * beams}"
    if algorithm == "EAGLE":
        flags += f" --speculative-draft-model-path {model_file(LLAMA)}"
    return flags


def deployments():
    storage = "--hicache-storage-backend file --hicache-storage-prefetch-policy wait_complete"
    direct = "--hicache-io-backend direct --hicache-mem-layout page_first_direct"
    lines = {
        "llama": line(LLAMA),
        "paged-mixed": line(LLAMA, "--page-size 16 --enable-mixed-chunk --kv-cache-dtype fp8_e4m3"),
        "priority": line(LLAMA, f"--enable-priority-scheduling {TRITON} --page-size 4"),
        "synchronous": line(
            LLAMA, f"--disable-overlap-schedule --disable-radix-cache {FLASHINFER}"
        ),
        "sessions": line(LLAMA, "--enable-streaming-session --page-size 16"),
        "tree-in-python": line(OSS, variables=PYTHON_TREE),
        "window": line(OSS, "--page-size 16"),
        "window-in-triton": line(OSS, TRITON),
        "gemma": line(GEMMA),
        "chunked-attention": line("llama-4-scout-17b-16e-instruct", "--tp-size 8"),
        "latents": line(KIMI, "--tp-size 8"),
        "latents-in-triton": line(KIMI, f"{TRITON} --page-size 16"),
        "indexer": line(DEEPSEEK, "--tp-size 8"),
        "indexer-with-drafts": line(DEEPSEEK, f"--kv-cache-dtype fp8_e4m3 {drafts('NEXTN')}"),
        "states": line(QWEN),
        "states-with-drafts": line(QWEN, drafts("NEXTN")),
        "states-with-trees": line(QWEN, f"{drafts('NEXTN', 2)} {TRITON}"),
        "mamba": line("nemotron-3-nano-30b-a3b", "--enable-mixed-chunk"),
        "eagle": line(LLAMA, f"{drafts('EAGLE')} --page-size 16"),
        "eagle-trees": line(LLAMA, drafts("EAGLE", 2)),
        "eagle-trees-in-fa3": line(LLAMA, f"{drafts('EAGLE', 2)} --attention-backend fa3"),
        "ngram": line(LLAMA, NGRAM),
        "window-with-trees": line(OSS, f"{NGRAM} {TRITON}"),
        "hicache": line(LLAMA, f"{HICACHE} --page-size 16"),
        "hicache-write-back": line(
            OSS, f"{HICACHE} --hicache-write-policy write_back --page-size 16"
        ),
        "hicache-direct": line(KIMI, f"{HICACHE} {direct} --page-size 16"),
        "hicache-of-states": line(QWEN, f"{HICACHE} --page-size 64"),
        "hicache-with-storage": line(LLAMA, f"{HICACHE} {storage} --page-size 16"),
        "pair": pair(LLAMA, "--page-size 16"),
        "pair-with-windows": pair(OSS, "--page-size 16"),
        "pair-with-states": pair(QWEN),
        "pair-with-drafts": pair(LLAMA, drafts("EAGLE")),
        "pair-with-indexer": pair(DEEPSEEK, "--tp-size 8"),
        "b200": line(LLAMA, FLASHINFER, gpu="b200"),
        "window-with-sessions": line(OSS, "--enable-streaming-session --page-size 16"),
        "states-with-priority": line(QWEN, "--enable-priority-scheduling"),
        "hicache-with-drafts": line(LLAMA, f"{HICACHE} {drafts('EAGLE')} --page-size 16"),
        "hicache-with-sessions": line(LLAMA, f"{HICACHE} {storage} --enable-streaming-session"),
    }
    return {f"sglang-{name}": one for name, one in lines.items()}
