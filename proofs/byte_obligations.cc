// From rows of pages to bytes. With `expansion_keeps_address`, these show that two different tokens
// share no byte. The tokens lie in different blocks, or in different pages of one block, or in
// different rows of one page, and each of those cases has an obligation.
#include "proofs/lemmas.h"
#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

// Any one byte of a page.
struct Byte {
  Term offset;
  Term row;
  Term part;   // Keys or values, latent or rotary, values or scale, key or gate: 0 or 1.
  Term head;   // Or tile of channels.
  Term index;  // Within that head.
};

Byte any_byte(const Geometry& g, const PageContents& page, const std::string& prefix,
              int32_t part) {
  const auto any = [&](const char* name, const Term& end) {
    return any_int(g.proof, prefix + name, 0, end);
  };
  const Sizes& sizes = page.sizes;
  const I32 row = any("row", g.page_rows);
  if (sizes.kind == GroupKind::kRing) {
    const Term index = any("byte", int64_t{2} * kEntryChannels);
    return {g.code.ring_byte(page.tensor.page_rows, part, row) + index, row, part, 0, index};
  }
  if (sizes.kind == GroupKind::kPooled) {
    if (part == 1) {
      const Term index = any("byte", 4);
      return {g.code.scale_byte(page.tensor.page_rows, row) + index, row, 1, 0, index};
    }
    // Kernels move up to a tile of channels from where one of them is.
    const Term tile = any("tile", kEntryChannels / kernels::kTile);
    const Term first = any("channel", kernels::kTile);
    const Term index = any_int(g.proof, prefix + "byte", first, kernels::kTile);
    const I32 channel(tile * kernels::kTile + first);
    g.proof.hint(multiples_are_ordered(channel.term / kernels::kTile, tile, 1));
    g.proof.hint(multiples_are_ordered(row.term / kernels::kTile, g.page_rows / kernels::kTile, 1));
    return {g.code.value_byte(sizes.page_layout, row, channel) + (index - first), row, 0, tile,
            index};
  }
  const bool has_heads = sizes.kind != GroupKind::kSsm && !g.subject.is_latent;
  const I32& first_bytes = has_heads             ? sizes.head_bytes
                           : g.subject.is_latent ? sizes.latent_bytes
                                                 : sizes.state_bytes;
  const Term bytes = part == 0   ? first_bytes.term
                     : has_heads ? value_and_scale_bytes(sizes)
                                 : sizes.rope_bytes.term;
  const I32 head = any("head", has_heads ? sizes.kv_heads : I32(1));
  const Term index = any("byte", bytes);
  for (const Term& heads : {Term(1), head.term}) {
    g.proof.hint(multiples_are_ordered(heads, sizes.kv_heads, g.page_rows * bytes));
  }
  const KvPart layout = g.code.kv_layout(sizes)[part];
  g.proof.claim(
      layout.heads.term == (has_heads ? sizes.kv_heads : I32(1)) && layout.head_bytes.term == bytes,
      {"a token is stored as {} heads of {} bytes", {layout.heads, layout.head_bytes}});
  return {g.code.head_byte(layout, row, head) + index, row, part, head, index};
}

Byte any_byte(const Geometry& g, const PageContents& page, const std::string& prefix) {
  return any_byte(g, page, prefix, g.proof.either() ? 0 : 1);
}

Words collision(const Byte& a, const Byte& b) {
  return {
      "byte {} of a page is both (row {}, part {}, head {}, byte {}) and (row {}, part {}, head "
      "{}, byte {})",
      {a.offset, a.row, a.part, a.head, a.index, b.row, b.part, b.head, b.index}};
}

// Where the code puts any byte of any page of the block.
struct Placed {
  Term offset;
  Term part;
  Term in_page;
};

Placed place(const Geometry& g, const Tensor& tensor, const Term& pages, const Term& page_stride,
             const BlockId& block, const std::string& prefix) {
  const I32 part = any_int(g.proof, prefix + "page_of_block", 0, pages);
  const I32 in_page = any_int(g.proof, prefix + "byte_of_page", 0, page_stride);
  const Term page = block.value * pages + part;
  g.proof.hint(multiples_are_ordered(part, pages, page_stride));
  g.proof.hint(multiples_are_ordered(part, 0, page_stride));
  const std::string unit = g.subject.element_bytes == 1 ? "byte" : "element";
  g.proof.computing(
      {"the offset of block {}, page {} of {}", {block.value, part, pages}},
      {"compute " + unit + " offsets in 64 bits, or keep to {} blocks", {block.value}});
  return {g.code.offset_in_tensor(tensor, PageIndex{I32(page)}, in_page), part, in_page};
}

}  // namespace

void byte_in_page(const Geometry& g) {
  const PageContents page = g.contents();
  const Byte byte = any_byte(g, page, "");
  g.proof.claim(
      in_range(byte.offset, 0, page.page_stride_bytes),
      {"row {} reaches byte {} of a page of {}", {byte.row, byte.offset, page.page_stride_bytes}});
}

void rows_do_not_overlap(const Geometry& g) {
  const PageContents page = g.contents();
  const Byte a = any_byte(g, page, "");
  const Byte b = any_byte(g, page, "other_");
  g.proof.assume(a.offset == b.offset);
  if (g.sizes.page_layout == PageLayout::kTiled) {
    // Comparing the offsets a digit at a time spares the solver a search among integers.
    g.proof.hint(multiples_are_ordered(a.row / kernels::kTile, b.row / kernels::kTile, 1));
    g.proof.hint(multiples_are_ordered(a.head, b.head, 1));
    g.proof.hint(multiples_are_ordered(a.row % kernels::kTile, b.row % kernels::kTile, 1));
  }
  g.proof.claim(a.row == b.row && a.part == b.part && a.head == b.head && a.index == b.index,
                collision(a, b));
}

void values_avoid_scales(const Geometry& g) {
  const PageContents page = g.contents();
  const Byte value = any_byte(g, page, "value_", 0);
  const Byte scale = any_byte(g, page, "scale_", 1);
  g.proof.claim(value.offset != scale.offset, collision(value, scale));
}

void page_in_block(const Geometry& g) {
  const PageContents page = g.contents();
  const BlockId block = g.any_block();
  g.proof.wide_bits = g.subject.index_bits;
  g.proof.wide_unit = g.subject.element_bytes;
  const auto [offset, part, in_page] =
      place(g, page.tensor, g.pages_per_block, page.page_stride_bytes, block, "");
  const Term blocks_before = block.value.term - g.sizes.first_block;
  const Term blocks = g.sizes.num_blocks.term - g.sizes.first_block;
  const Term in_block = offset - blocks_before * page.stride_bytes;
  g.proof.claim(
      in_block == part * page.page_stride_bytes + in_page &&
          in_range(in_block, 0, page.stride_bytes) &&
          in_range(offset, 0, blocks * page.stride_bytes),
      {"byte {} of page {} of block {} is put at offset {}", {in_page, part, block.value, offset}});
}

void copy_moves_its_block(const Geometry& g) {
  Proof& proof = g.proof;
  const PageContents page = g.contents();
  Sizes sizes = page.sizes;
  sizes.host_blocks = any_int(proof, "host_blocks", 0, kMostInt32 - sizes.num_blocks.term + 1);
  const I32 stride(page.stride_bytes);
  const Term copied = g.code.copied_bytes(sizes, stride);
  proof.claim(in_range(copied, 1, page.stride_bytes + 1),
              {"a copy moves {} bytes of a block of {}", {copied, stride}});

  if (proof.either()) {
    // All that the group's kernels can reach of a block is among the bytes that are moved.
    const BlockId block = g.any_block();
    const Placed used = place(g, page.tensor, g.pages_per_block, page.page_stride_bytes, block, "");
    if (!is_paged(sizes.kind)) proof.assume(used.in_page == any_byte(g, page, "").offset);
    const Tensor blocks = g.code.block_layout(sizes, Tier::kDevice, stride);
    const Term in_copy = used.offset - g.code.offset_in_tensor(blocks, PageIndex{block.value}, 0);
    return proof.claim(in_range(in_copy, 0, copied),
                       {"byte {} of block {} is in use, but a copy moves only {}",
                        {in_copy, block.value, copied}});
  }
  const bool on_host = proof.either();
  const Tensor blocks = g.code.block_layout(sizes, on_host ? Tier::kHost : Tier::kDevice, stride);
  const Term first = on_host ? sizes.num_blocks : sizes.first_block;
  const Term end = sizes.num_blocks + (on_host ? sizes.host_blocks.term : Term(0));
  const I32 block = any_int(proof, "block");
  const bool is_taken = blocks.pages.contains(widen(block));
  proof.claim(is_taken ? in_range(block, first, end) : !in_range(block, first, end),
              {"block {} is misjudged, in a tier of the blocks [{}, {})", {block, first, end}});
  if (!is_taken) return;
  const I32 byte = any_int(proof, "byte", 0, copied);
  const Term offset = g.code.offset_in_tensor(blocks, PageIndex{block}, byte);
  proof.claim(offset == (block - first) * stride + byte,
              {"byte {} of block {} is copied at offset {}", {byte, block, offset}});
}

void overlays_do_not_collide(const Geometry& g) {
  Proof& proof = g.proof;
  const PageContents page = g.contents();
  // The other group cuts the same stride into pages in its own way.
  const std::vector<int32_t>& known = g.subject.neighbours;
  size_t which = 0;
  while (which + 1 < known.size() && !proof.either()) ++which;
  const Term pages =
      known.empty() ? proof.any("other_pages_per_block", 1, kMaxBlockTokens) : Term(known[which]);
  const Term page_stride = page.stride_bytes / pages;
  proof.assume(page.stride_bytes % pages == 0 && g.sizes.num_blocks * pages <= kMostInt32);
  Sizes other = g.sizes;
  other.kind = GroupKind::kFull;
  other.page_tokens = 1;
  other.block_tokens = I32(pages * other.page_tokens);
  other.max_model_len = 1;
  const Tensor others_tensor =
      g.code.tensor_layout(shipped_code().table_layout(other), I64(page.stride_bytes));

  const BlockId block = g.any_block();
  const BlockId others_block = g.any_block("other_block");
  for (const Term& factor : {block.value.term, others_block.value.term, g.sizes.first_block.term}) {
    proof.hint(multiples_are_ordered(pages * page_stride, page.stride_bytes, factor));
  }
  proof.hint(multiples_are_ordered(block.value, others_block.value, page.stride_bytes));
  const Placed own = place(g, page.tensor, g.pages_per_block, page.page_stride_bytes, block, "");
  const Placed others = place(g, others_tensor, pages, page_stride, others_block, "other_");
  proof.assume(own.offset == others.offset);
  proof.claim(block.value.term == others_block.value,
              {"offset {} is in block {}, and in block {} of a group with {} pages per block",
               {own.offset, block.value, others_block.value, pages}});
}

}  // namespace kvproof::proofs
