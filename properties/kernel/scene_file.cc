#include "properties/kernel/scene_file.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "properties/kernel/scene_source.h"

namespace kvproof::contracts {
namespace {

using files::Field;
using files::Object;
using nlohmann::ordered_json;

constexpr int32_t kMostRows = 4096;
// Rows name blocks from `first_block` on.
constexpr int32_t kMostRowBlocks = 1 << 24;

struct Number32 {
  const char* name;
  int32_t Scene::* field;
  int32_t least;
  int32_t most;
};

// Those that no list of the conventions bounds.
constexpr Number32 kShapeNumbers[] = {{"pages_per_block", &Scene::pages_per_block, 1, 64},
                                      {"first_block", &Scene::first_block, 0, INT32_MAX},
                                      {"padded_tokens", &Scene::padded_tokens, 0, 4096},
                                      {"spare_ordinals", &Scene::spare_ordinals, 0, 4096},
                                      {"spare_rows", &Scene::spare_rows, 0, 64},
                                      {"stride_padding", &Scene::stride_padding, 0, 64},
                                      {"stale_cells", &Scene::stale_cells, 0, 1}};

Scene read_sizes(const Field& field, const Contract& contract, const Conventions& conventions) {
  Object fields(field);
  Scene scene{.seed = fields.get("seed").bits()};
  for (const auto& [name, number, least, most] : kShapeNumbers)
    scene.*number = fields.get(name).int32(least, most);
  for (const Choice& choice : choices()) {
    if (choice.is_optional && !fields.find(choice.name)) continue;
    const Field size = fields.get(choice.name);
    scene.*choice.size = size.int32(choice.least, choice.most);
    if (!uses(contract, choice)) {
      if (scene.*choice.size != Scene{}.*choice.size) size.fail("is not used by this contract");
    } else if (std::ranges::count(conventions.*choice.list, scene.*choice.size) == 0) {
      size.fail("is not among those of the conventions");
    }
  }
  fields.finish();
  return scene;
}

model::BlockList read_blocks(const std::optional<Field>& field, int32_t least) {
  model::BlockList blocks;
  if (!field) return blocks;
  for (const Field& item : field->items())
    blocks.push_back(BlockId{item.int32(least, kMostRowBlocks)});
  return blocks;
}

Row read_row(Object& fields, const Scene& scene, const Contract& contract,
             const Conventions& conventions) {
  const std::optional<Field> padding = fields.find("padding");
  Row row{.is_padding = padding && padding->boolean(),
          .token_count =
              fields.get("token_count").int32(0, std::min(conventions.max_step_tokens, 1 << 16))};
  if (row.is_padding) return row;
  row.first_position = fields.get("first_position").int32(0, kMaxModelLen);
  row.blocks = read_blocks(fields.get("blocks"), kNoBlock.value);
  if (config_of(scene, contract, conventions).group_count() > 1)
    row.own_block = BlockId{fields.get("own_block").int32(0, kMostRowBlocks)};
  const std::optional<Field> drafts = fields.find("draft_blocks");
  row.draft_blocks = read_blocks(drafts, 0);
  if (std::ssize(row.draft_blocks) > std::clamp(row.token_count - 1, 0, scene.draft_tokens))
    drafts->fail("has more blocks than the row can have drafts");
  return row;
}

Scene read_header(Object& fields, const Contract& contract, const Conventions& conventions) {
  const std::optional<Field> name = fields.find("contract");
  if (!name) fields.field().fail("this is not the case of a kernel, which names its contract");
  files::check_version(fields.get("version"));
  if (name->text() != contract.name) name->fail(absl::StrCat("is not ", contract.name));
  search::read_settings(fields.find("settings"));
  return read_sizes(fields.get("scene"), contract, conventions);
}

std::vector<int32_t> ids_of(const model::BlockList& blocks) {
  std::vector<int32_t> ids(blocks.size());
  std::ranges::transform(blocks, ids.begin(), &BlockId::value);
  return ids;
}

ordered_json line_of(const Row& row) {
  if (row.is_padding) return {{"padding", true}, {"token_count", row.token_count}};
  ordered_json line = {{"first_position", row.first_position},
                       {"token_count", row.token_count},
                       {"blocks", ids_of(row.blocks)}};
  if (row.own_block != kNoBlock) line["own_block"] = row.own_block.value;
  if (!row.draft_blocks.empty()) line["draft_blocks"] = ids_of(row.draft_blocks);
  return line;
}

}  // namespace

Scene read_scene_text(std::string_view text, const std::string& name, const Contract& contract,
                      const Conventions& conventions) {
  std::optional<Scene> scene;
  files::read_json_lines_text(name, text, [&](const Field& line) {
    Object fields(line);
    if (!scene) {
      scene = read_header(fields, contract, conventions);
    } else if (std::ssize(scene->rows) < kMostRows) {
      scene->rows.push_back(read_row(fields, *scene, contract, conventions));
    } else {
      line.fail(absl::StrCat("a step has at most ", kMostRows, " rows"));
    }
    fields.finish();
    return true;
  });
  if (!scene)
    throw files::InputError(name + ":1: version: is missing; the file has no header line");
  if (!is_legal(*scene, contract, conventions)) {
    throw files::InputError(absl::StrCat(
        name, ": no engine with these conventions could give this step to ", contract.name));
  }
  return std::move(*scene);
}

std::string to_json_lines(const Scene& scene, const Contract& contract,
                          const search::Settings& settings) {
  ordered_json sizes;
  for (const Choice& choice : choices()) {
    if (!choice.is_optional || scene.*choice.size != 0) sizes[choice.name] = scene.*choice.size;
  }
  for (const Number32& number : kShapeNumbers) sizes[number.name] = scene.*number.field;
  sizes["seed"] = scene.seed;
  const ordered_json header = {{"version", files::kFormatVersion},
                               {"contract", contract.name},
                               {"settings", settings},
                               {"scene", sizes}};
  std::string text = header.dump(-1, ' ', false, ordered_json::error_handler_t::replace) + "\n";
  for (const Row& row : scene.rows) text += line_of(row).dump() + "\n";
  return text;
}

}  // namespace kvproof::contracts
