// The engine's own pool, filled with stamps. Every word of a cell holds the number of the write
// that made it, so whatever the engine copies, zeroes or reads in another layout is seen as it is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/attention.h"
#include "properties/engine/serving/request.h"

namespace kvproof::engines {

// A strided view of cells, by page and row.
struct Grid {
  struct Run {
    int64_t offset_bytes;
    int64_t size_bytes;  // At least one word.
  };

  std::byte* first = nullptr;
  int64_t pages = 0;
  int64_t page_stride_bytes = 0;
  int32_t rows = 1;
  int64_t row_stride_bytes = 0;
  std::vector<Run> runs;  // Of one cell.
  int32_t element_bytes = 0;

  bool has_page(int64_t page) const { return page >= 0 && page < pages; }
  std::byte* cell(int64_t page, int64_t row) const {
    return first + page * page_stride_bytes + row * row_stride_bytes;
  }
};

// One cache of one of the model's layers. A layer with a state often has two.
struct Layer {
  std::string name;
  std::string kind;  // As in "window attention". Causes have it, so it names no size.
  model::Policy policy;
  // Of a state that is the last few inputs of a convolution, one in each row: how many.
  int32_t recent_tokens = 0;
  Grid grid;
  bool is_drafters = false;
  // Its kernels load the rest of a request's last page too, and multiply it by zero.
  bool loads_whole_pages = false;
  std::optional<int32_t> reads_layer;  // Whose cache it shares. It then writes nothing.
};

// What a cell is made of.
struct Content {
  int32_t layer;
  int32_t position;
  PrefixHash prefix;

  friend bool operator==(const Content&, const Content&) = default;
};

struct Write {
  Content content;
  int32_t request;  // Negative for a row that only pads a batch.
  int32_t step;
};

class Memory {
 public:
  explicit Memory(std::vector<Layer> all) : layers(std::move(all)) {}

  void write(const Grid& grid, std::byte* cell, const Write& write);
  static void zero(const Grid& grid, std::byte* cell);
  bool holds(const Grid& grid, const std::byte* cell, const Content& content) const;
  static bool is_zero(const Grid& grid, const std::byte* cell);
  // The one that left the word at this place, if any did.
  const Write* write_at(const std::byte* word) const;
  // Of a cell that does not hold `expected`.
  std::string describe(const Grid& grid, const std::byte* cell, const Content& expected) const;
  std::string words(const Write& write) const;

  const std::vector<Layer> layers;

 private:
  std::vector<Write> writes_;
};

inline constexpr int64_t kWordBytes = 4;

}  // namespace kvproof::engines
