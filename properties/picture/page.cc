// A film as HTML. All of its text travels as JSON, and the scripts put it in only as text nodes.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include <nlohmann/json.hpp>

#include "properties/picture/film.h"

namespace kvproof::picture {
namespace {

using nlohmann::json;

constexpr char kPage[] =
#include "picture/page.html.inc"
    ;
constexpr char kStyle[] =
#include "picture/page.css.inc"
    ;
// clang-format off
constexpr char kScripts[] =
#include "picture/state.js.inc"
#include "picture/widgets.js.inc"
#include "picture/sections.js.inc"
#include "picture/streams.js.inc"
#include "picture/player.js.inc"
    ;
// clang-format on

json to_json(const Changes& changes) {
  json object = json::object();
  for (const auto& [key, value] : changes) object[key] = json::parse(value);
  return object;
}

json to_json(const Config& config) {
  json object = {{"blockTokens", config.block_tokens}};
  for (const GroupConfig& group : config.groups) {
    object["groups"].push_back(
        {{"name", group.name},
         {"kind", name_of(group.kind)},
         {"pool", group.pool},
         {"host", group.rides_on.value_or(std::ssize(object["groups"]))},
         {"pages", is_paged(group) ? config.rank_tokens() / group.page_tokens : 1},
         {"entryTokens", group.entry_tokens},
         {"ring", group.ring.value_or(-1)}});
  }
  for (const PoolConfig& pool : config.pools) {
    object["pools"].push_back({{pool.first_block, pool.num_blocks},
                               {pool.num_blocks, int64_t{pool.num_blocks} + pool.host_blocks}});
  }
  return object;
}

}  // namespace

std::string to_html(const Film& film) {
  json data = {{"subject", film.subject},
               {"invariant", film.invariant},
               {"statement", film.statement},
               {"detail", film.detail},
               {"config", film.config ? to_json(*film.config) : json()},
               {"isFromOutside", film.is_from_outside},
               {"start", to_json(film.start())},
               {"frames", json::array()},
               {"differences", json::array()}};
  for (const auto& [number, operation, result, changes] : film.frames()) {
    data["frames"].push_back({{"number", number},
                              {"operation", operation},
                              {"result", result},
                              {"changes", to_json(changes)}});
  }
  for (const auto& [targets, place, expected, found] : film.differences) {
    data["differences"].push_back(
        {{"targets", targets}, {"place", place}, {"expected", expected}, {"found", found}});
  }
  // Without a "<", no text can end the element that holds it.
  const std::string text = absl::StrReplaceAll(
      data.dump(-1, ' ', true, json::error_handler_t::replace), {{"<", "\\u003c"}});
  return absl::StrReplaceAll(
      kPage, {{"/*STYLE*/", kStyle}, {"/*DATA*/", text}, {"/*SCRIPTS*/", kScripts}});
}

}  // namespace kvproof::picture
