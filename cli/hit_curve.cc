#include "cli/hit_curve.h"

#include <absl/strings/str_format.h>

#include <algorithm>
#include <cmath>

#include "base/words.h"

namespace kvproof::cli {
namespace {

// The edges of the area inside the axes, in pixels.
constexpr double kPlotLeft = 70;
constexpr double kPlotRight = 730;
constexpr double kPlotTop = 70;
constexpr double kPlotBottom = 370;
constexpr double kPlotInset = 30;

std::string plot_text(double x, double y, const char* anchor, const std::string& text) {
  return absl::StrFormat("<text x='%.1f' y='%.1f' text-anchor='%s'>%s</text>\n", x, y, anchor,
                         text);
}

std::string plot_rule(double y, const char* style) {
  return absl::StrFormat("<path d='M%.1f %.1fH%.1f' %s/>\n", kPlotLeft, y, kPlotRight, style);
}

}  // namespace

double hit_percent(int64_t hit_tokens, int64_t input_tokens) {
  return 100.0 * static_cast<double>(hit_tokens) /
         static_cast<double>(std::max<int64_t>(input_tokens, 1));
}

std::string table_of(const HitCurve& curve) {
  using properties::with_commas;
  std::string table = absl::StrFormat("%13s %16s %16s %7s %9s\n", "blocks", "tokens", "hit tokens",
                                      "hits", "refused");
  for (const auto& [blocks, served] : curve.points) {
    absl::StrAppendFormat(
        &table, "%13s %16s %16s %6.1f%% %9s\n", with_commas(blocks),
        with_commas(int64_t{blocks} * curve.block_tokens), with_commas(served.hit_tokens),
        hit_percent(served.hit_tokens, curve.input_tokens), with_commas(served.refused_requests));
  }
  absl::StrAppendFormat(&table, "%13s %16s %16s %6.1f%%\n", "unlimited", "",
                        with_commas(curve.unlimited_hit_tokens),
                        hit_percent(curve.unlimited_hit_tokens, curve.input_tokens));
  return table;
}

std::string svg_of(const HitCurve& curve) {
  using absl::StrFormat;
  using properties::with_commas;
  const double unlimited = hit_percent(curve.unlimited_hit_tokens, curve.input_tokens);
  double highest = unlimited;
  for (const auto& point : curve.points)
    highest = std::max(highest, hit_percent(point.served.hit_tokens, curve.input_tokens));
  const int32_t step = highest > 50 ? 20 : highest > 20 ? 10 : highest > 5 ? 5 : 1;
  const int32_t top = std::min((static_cast<int32_t>(highest) / step + 1) * step, 100);
  const auto y_of = [&](double percent) {
    return kPlotBottom - (kPlotBottom - kPlotTop) * percent / top;
  };
  const double least = std::log2(curve.points.front().num_blocks);
  const double span = std::log2(curve.points.back().num_blocks) - least;

  std::string svg =
      "<svg xmlns='http://www.w3.org/2000/svg' width='760' height='430' viewBox='0 0 760 430' "
      "font-family='sans-serif' font-size='12' fill='#222'>\n"
      "<rect width='760' height='430' fill='white'/>\n"
      "<text x='70' y='26' font-size='16' font-weight='bold'>Prefix hits against pool "
      "size</text>\n";
  svg += plot_text(kPlotLeft, 46, "start",
                   StrFormat("Share of %s input tokens. Dashed: an unlimited pool, %.1f%%. Hollow: "
                             "some requests were refused.",
                             with_commas(curve.input_tokens), unlimited));
  svg += plot_text((kPlotLeft + kPlotRight) / 2, 416, "middle",
                   StrFormat("Blocks of %d tokens (log scale)", curve.block_tokens));
  for (int32_t percent = 0; percent <= top; percent += step) {
    svg += plot_rule(y_of(percent), percent == 0 ? "stroke='#222'" : "stroke='#e4e4e4'");
    svg += plot_text(kPlotLeft - 8, y_of(percent) + 4, "end", StrFormat("%d%%", percent));
  }
  svg += plot_rule(y_of(unlimited), "stroke='#666' stroke-dasharray='6 4'");

  std::string line;
  std::string marks;
  double free_from_x = 0;
  for (const auto& [blocks, served] : curve.points) {
    const double along = span > 0 ? (std::log2(blocks) - least) / span : 0.5;
    const double x = kPlotLeft + kPlotInset + along * (kPlotRight - kPlotLeft - 2 * kPlotInset);
    const double percent = hit_percent(served.hit_tokens, curve.input_tokens);
    const std::string label = with_commas(blocks);
    absl::StrAppendFormat(&line, "%.1f,%.1f ", x, y_of(percent));
    absl::StrAppendFormat(&marks,
                          "<circle cx='%.1f' cy='%.1f' r='4' stroke='#1f6fb2' fill='%s'><title>%s "
                          "blocks: %s hit tokens</title></circle>\n",
                          x, y_of(percent), served.refused_requests > 0 ? "white" : "#1f6fb2",
                          label, with_commas(served.hit_tokens));
    const double half_width = 3.8 * static_cast<double>(std::max<size_t>(label.size(), 6));
    if (x - half_width < free_from_x) continue;
    free_from_x = x + half_width;
    marks += StrFormat("<path d='M%.1f %.1fv5' stroke='#222'/>\n", x, kPlotBottom);
    marks += plot_text(x, kPlotBottom + 20, "middle", label);
    marks += plot_text(x - 11, y_of(percent) - 9, "middle", StrFormat("%.1f%%", percent));
  }
  return svg +
         StrFormat("<polyline points='%s' fill='none' stroke='#1f6fb2' stroke-width='2'/>\n",
                   line) +
         marks + "</svg>\n";
}

}  // namespace kvproof::cli
