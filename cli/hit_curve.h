// A trace's hits against the size of the pool, as a table and as a plot.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "properties/cache/workload.h"

namespace kvproof::cli {

struct HitCurve {
  struct Point {
    int32_t num_blocks = 0;
    properties::Served served;
  };

  int64_t input_tokens = 0;
  int32_t block_tokens = 0;
  int64_t unlimited_hit_tokens = 0;
  std::vector<Point> points;  // By size, and at least one.
};

double hit_percent(int64_t hit_tokens, int64_t input_tokens);
std::string table_of(const HitCurve& curve);
// It needs no other file.
std::string svg_of(const HitCurve& curve);

}  // namespace kvproof::cli
