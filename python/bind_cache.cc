// The model and the manager, behind one class that takes operations as a history file has them.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <memory>
#include <stdexcept>

#include "cli/config_file.h"
#include "cli/history_file.h"
#include "kvproof/manager.h"
#include "model/addresses.h"
#include "model/cache.h"
#include "properties/presets.h"
#include "properties/words.h"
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
  cli::read_json_text("config", text,
                      [&](const cli::Field& field) { config = cli::read_config(field); });
  return config;
}

class Cache {
 public:
  Cache(const Config& config, bool is_model)
      : model_{config}, manager_(is_model ? nullptr : make_manager(config)) {}

  nb::tuple apply(const std::string& name, const std::string& json) {
    Operation operation;
    cli::read_json_text(name, json, [&](const cli::Field& field) {
      cli::Object fields(field);
      operation = cli::read_operation(fields);
      fields.finish();
    });
    const Result result = manager_ ? manager_->apply(operation) : apply_to_model(operation);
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

  std::vector<int32_t> free_blocks() const {
    std::vector<int32_t> counts;
    for (const PoolView& pool : view().pools) counts.push_back(pool.free_blocks);
    return counts;
  }

  nb::list blocks(int64_t request, int32_t group) const { return values(locked(request, group)); }

  nb::list table_row(int64_t request, int32_t group) const {
    return values(model::table_row(config(), group, locked(request, group)));
  }

  nb::list slots(int64_t request, int32_t group, const std::vector<int32_t>& positions) const {
    const model::BlockList list = locked(request, group);
    nb::list found;
    for (const int32_t position : positions) {
      found.append(model::slot_of(config(), group, list, Position{position}).value);
    }
    return found;
  }

 private:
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
};

}  // namespace

void bind_cache(nb::module_& module) {
  nb::class_<Config>(module, "Config")
      .def_static("of_preset", preset)
      .def_static("of_file", cli::read_config_file)
      .def_static("of_json", config_of_json);
  nb::class_<Cache>(module, "Cache")
      .def(nb::init<const Config&, bool>())
      .def("apply", &Cache::apply)
      .def("groups", &Cache::groups)
      .def("free_blocks", &Cache::free_blocks)
      .def("blocks", &Cache::blocks)
      .def("table_row", &Cache::table_row)
      .def("slots", &Cache::slots);
}

}  // namespace kvproof::python
