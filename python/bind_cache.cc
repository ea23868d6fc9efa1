// The model and the manager, behind one class that takes operations as a history file has them.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <memory>
#include <stdexcept>

#include "base/words.h"
#include "kvproof/manager.h"
#include "model/addresses.h"
#include "model/cache.h"
#include "model/events.h"
#include "properties/histories/config_file.h"
#include "properties/histories/history_file.h"
#include "properties/histories/presets.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

using absl::StrCat;

Config preset(const std::string& name) {
  if (std::optional<Config> config = properties::find_preset(name)) return std::move(*config);
  throw std::invalid_argument(StrCat(properties::quoted(name),
                                     " is no preset or file; presets are ",
                                     absl::StrJoin(properties::preset_names(), ", ")));
}

Config config_of_json(const std::string& text) {
  Config config;
  files::read_json_text(
      "config", text, [&](const files::Field& field) { config = properties::read_config(field); });
  return config;
}

class Cache {
 public:
  Cache(const Config& config, bool is_model)
      : model_{config}, manager_(is_model ? nullptr : make_manager(config)) {}

  nb::tuple apply(const std::string& name, const std::string& json) {
    Operation operation;
    files::read_json_text(name, json, [&](const files::Field& field) {
      files::Object fields(field);
      operation = properties::read_operation(fields);
      fields.finish();
    });
    if (config().kv_events && !manager_) before_ = contents();
    const Result result = manager_ ? manager_->apply(operation) : apply_to_model(operation);
    if (config().kv_events) manager_ ? hear_events() : derive_events();
    constexpr const char* kOutcomes[] = {"ok", "out of memory", "broken precondition",
                                         "failed check"};
    return nb::make_tuple(kOutcomes[static_cast<int>(result.outcome)], result.hit_tokens,
                          std::string(result.detail));
  }

  std::vector<std::string> groups() const {
    std::vector<std::string> names;
    for (const GroupConfig& group : config().groups) names.push_back(group.name);
    return names;
  }

  int32_t ranks() const { return config().ranks; }

  std::vector<int32_t> free_blocks(bool on_host) const {
    const CacheView all = view();
    std::vector<int32_t> counts;
    for (const PoolView& pool : on_host ? all.host_pools : all.pools)
      counts.push_back(pool.free_blocks);
    return counts;
  }

  // Those of the last operation, with each prefix as a history file has a probe.
  std::vector<std::tuple<bool, int32_t, bool, std::string>> events() const {
    if (!config().kv_events) throw std::invalid_argument("this config does not set kv_events");
    std::vector<std::tuple<bool, int32_t, bool, std::string>> all;
    all.reserve(events_.size());
    for (const auto& [stored, prefix, group, tier] : events_) {
      all.emplace_back(stored, group, tier == Tier::kHost,
                       properties::to_json_line(Probe{prefix.tokens, prefix.scope}));
    }
    return all;
  }

  nb::list blocks(int64_t request, int32_t group) const { return values(locked(request, group)); }

  nb::list table_row(int64_t request, int32_t group) const {
    return values(model::table_row(config(), group, locked(request, group)));
  }

  nb::list slots(int64_t request, int32_t group, int32_t rank,
                 const std::vector<int32_t>& positions) const {
    const model::BlockList list = locked(request, group);
    nb::list found;
    for (const int32_t position : positions) {
      found.append(model::slot_on_rank(config(), group, rank, list, Position{position}).value);
    }
    return found;
  }

 private:
  struct BlockEvent {
    bool stored;
    Prefix prefix;
    int32_t group;
    Tier tier;
  };

  model::Contents contents() const { return model::contents_of(config(), view()); }

  void hear_events() {
    events_.clear();
    for (const KvEvent& event : manager_->commands().events) {
      listener_.hear(event);
      if (!event.group) continue;
      events_.push_back({event.kind == KvEvent::Kind::kStored, listener_.prefix_of(event.node),
                         *event.group, event.tier});
    }
  }

  // The model has no order for them, so these are what differs: first what went, then what came.
  void derive_events() {
    events_.clear();
    const model::Contents after = contents();
    for (const bool stored : {false, true}) {
      const model::Contents& others = stored ? before_ : after;
      for (const auto& [prefix, tiers] : stored ? after : before_) {
        const auto other = others.find(prefix);
        for (const auto& block : tiers) {
          if (other != others.end() && std::ranges::count(other->second, block) > 0) continue;
          events_.push_back({stored, prefix, block.first, block.second});
        }
      }
    }
  }

  template <class Unit>
  static nb::list values(const std::vector<Unit>& units) {
    nb::list list;
    for (const Unit unit : units) list.append(unit.value);
    return list;
  }

  Result apply_to_model(const Operation& operation) {
    model::Transition next = model::apply(std::move(model_), operation);
    model_ = std::move(next.cache);
    return next.result;
  }

  const Config& config() const { return model_.config; }
  CacheView view() const { return manager_ ? manager_->view() : model::view(model_); }

  model::BlockList locked(int64_t request, int32_t group) const {
    const CacheView all = view();
    const auto found = all.requests.find(RequestId{request});
    if (found == all.requests.end())
      throw std::invalid_argument(StrCat("no request ", request, " is open"));
    return model::locked_blocks(config(), group, found->second);
  }

  model::Cache model_;  // Stays empty beside a manager.
  std::unique_ptr<Subject> manager_;
  model::Contents before_;
  model::Listener listener_;
  std::vector<BlockEvent> events_;
};

}  // namespace

void bind_cache(nb::module_& module) {
  nb::class_<Config>(module, "Config")
      .def_static("of_preset", preset)
      .def_static("of_file", properties::read_config_file)
      .def_static("of_json", config_of_json);
  nb::class_<Cache>(module, "Cache")
      .def(nb::init<const Config&, bool>())
      .def("apply", &Cache::apply)
      .def("groups", &Cache::groups)
      .def("ranks", &Cache::ranks)
      .def("events", &Cache::events)
      .def("free_blocks", &Cache::free_blocks)
      .def("blocks", &Cache::blocks)
      .def("table_row", &Cache::table_row)
      .def("slots", &Cache::slots);
}

}  // namespace kvproof::python
