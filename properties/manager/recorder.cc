#include "properties/manager/recorder.h"

#include <nlohmann/json.hpp>

#include "properties/manager/declaration.h"

namespace kvproof::managers {

Recorder::Recorder(const Declaration& declaration, const Limits& limits)
    : declaration_(declaration) {
  Config& config = film.config.emplace(Config{.block_tokens = 1});
  config.pools.assign(pool_count(declaration), {.num_blocks = limits.num_blocks});
  for (const Group& group : declaration.groups)
    config.groups.push_back(
        {.name = group.name, .kind = group.kind, .pool = group.pool, .page_tokens = 1});
  film.is_from_outside = true;
}

void Recorder::show_row(const Row& row, const Worker::Placement& placement) {
  const int64_t id = row.live->request.id;
  nlohmann::json uses = nlohmann::json::array();
  for (size_t group = 0; group < declaration_.groups.size(); ++group) {
    int32_t ordinal = 0;
    if (is_paged(declaration_.groups[group].kind)) {
      for (const int32_t block : placement.tables[group]) {
        if (block >= 0 && block != declaration_.null_block)
          uses.push_back({group, ordinal, 0, block, 1});
        ++ordinal;
      }
    }
    int32_t beside = 0;
    for (const auto& [length, block] : placement.states[group].saves)
      uses.push_back({group, -1, beside++, block, 1});
  }
  changes_[absl::StrCat("uses:", id)] = uses.dump();
  changes_[absl::StrCat("request:", id)] = nlohmann::json{
      {"row", id},
      {"capacity", 0},
      {"state", absl::StrCat("last given positions ", row.start, "..",
                             row.end - 1)}}.dump();
}

void Recorder::forget(const Live& live) {
  for (const char* kind : {"uses:", "request:"})
    changes_[absl::StrCat(kind, live.request.id)] = "null";
}

void Recorder::show_pools(Worker& worker) {
  constexpr int64_t kMostShownBlocks = 4096;
  for (int32_t pool = 0; pool < pool_count(declaration_); ++pool) {
    const Memory& memory = worker.memory(pool);
    nlohmann::json written = nlohmann::json::array();
    if (memory.written_count() <= kMostShownBlocks) {
      for (const int32_t block : memory.written_blocks()) {
        const Origin origin = memory.origin(block);
        if (origin.group >= 0) written.push_back({origin.group, block, origin.request});
      }
    }
    changes_[absl::StrCat("written:", pool)] = written.dump();
    changes_[absl::StrCat("pool:", pool, ":0")] = R"({"order": []})";
  }
  film.differences = worker.differences();
}

void Recorder::end_frame(const Story& story, int64_t operation) {
  picture::Frame frame;
  for (const search::StoryLine& line : story.lines()) {
    if (line.operation != operation) continue;
    if (frame.operation.empty()) {
      frame.operation = line.text;
    } else {
      frame.result += line.text + "\n";
    }
  }
  // An operation that was passed over has nothing to tell, and changes nothing.
  if (frame.operation.empty() && story.is_whole()) return;
  if (frame.operation.empty())
    frame.operation = operation == 0 ? "the end" : absl::StrCat("operation ", operation);
  frame.number = ++frames_;
  frame.changes = std::exchange(changes_, {});
  film.add(std::move(frame));
}

}  // namespace kvproof::managers
