#include "properties/manager/domain.h"
#include "properties/search/errors.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

using managers::Declaration;
using managers::Request;

nb::object shim_module() { return nb::module_::import_("kvproof._manager.shim"); }

template <class... Arguments>
nb::object call_method(const nb::handle& owner, const char* method, const Arguments&... arguments) {
  try {
    return owner.attr(method)(arguments...);
  } catch (const nb::python_error& error) {
    const nb::object trouble = shim_module().attr("blame")(error.value());
    if (trouble.is_none()) throw Interruption{std::current_exception()};
    search::Raised raised(nb::cast<std::string>(trouble.attr("text")));
    raised.type = nb::cast<std::string>(trouble.attr("kind"));
    raised.function = nb::cast<std::string>(trouble.attr("function"));
    raised.place = nb::cast<std::string>(trouble.attr("place"));
    raised.is_fatal = nb::cast<bool>(trouble.attr("is_fatal"));
    throw search::Raised(raised);
  }
}

template <class Result, class... Arguments>
Result call(const nb::handle& shim, const char* method, const Arguments&... arguments) {
  const nb::object returned = call_method(shim, method, arguments...);
  if (Result result{}; nb::try_cast(returned, result)) return result;
  const auto text = nb::cast<std::string>(shim.attr("misreturned")(method, returned));
  throw Interruption{std::make_exception_ptr(nb::type_error(text.c_str()))};
}

template <class Value>
void read(const nb::handle& object, const char* name, Value& value) {
  if (nb::try_cast(object.attr(name), value)) return;
  throw std::invalid_argument(std::string("declaration: ") + name + " cannot be " +
                              nb::repr(object.attr(name)).c_str());
}

template <class Enum>
void read_choice(const nb::handle& object, const char* name, Enum& value,
                 const std::map<std::string, Enum>& choices) {
  std::string text;
  read(object, name, text);
  if (!choices.contains(text)) {
    std::string message = std::string("declaration: ") + name + " must be one of";
    for (const auto& choice : choices) message += " " + choice.first + ",";
    throw std::invalid_argument(message + " not " + nb::repr(object.attr(name)).c_str());
  }
  value = choices.at(text);
}

Declaration to_declaration(const nb::handle& object) {
  using managers::Reuse;
  Declaration declaration;
  for (const nb::handle item : object.attr("groups")) {
    managers::Group& group = declaration.groups.emplace_back();
    read(item, "name", group.name);
    read_choice(item, "kind", group.kind,
                {{"full", GroupKind::kFull},
                 {"window", GroupKind::kWindow},
                 {"ssm", GroupKind::kSsm},
                 {"pooled", GroupKind::kPooled},
                 {"ring", GroupKind::kRing}});
    read(item, "block_tokens", group.block_tokens);
    read(item, "window_tokens", group.window_tokens);
    read(item, "sink_tokens", group.sink_tokens);
    read(item, "pool", group.pool);
    read(item, "entry_tokens", group.entry_tokens);
    read(item, "ring_tokens", group.ring_tokens);
    read(item, "drafter", group.drafter);
  }
  read(object, "null_block", declaration.null_block);
  read(object, "chunk_alignment", declaration.chunk_alignment);
  read(object, "aborts_scheduled", declaration.aborts_scheduled);
  read(object, "aborts_executing", declaration.aborts_executing);
  read_choice(object, "reuses", declaration.reuses,
              {{"nothing", Reuse::kNothing},
               {"finished_prompts", Reuse::kFinishedPrompts},
               {"computed_tokens", Reuse::kComputedTokens},
               {"checkpoints", Reuse::kCheckpoints}});
  read(object, "hit_alignment", declaration.hit_alignment);
  read(object, "hold_back_tokens", declaration.hold_back_tokens);
  read(object, "draft_tokens", declaration.draft_tokens);
  read(object, "forks", declaration.forks);
  read(object, "salts", declaration.salts);
  read(object, "adapters", declaration.adapters);
  read(object, "events", declaration.events);
  read(object, "not_checked", declaration.not_checked);
  read(object, "vocabulary", declaration.vocabulary);
  read(object, "images", declaration.images);
  read(object, "rewinds", declaration.rewinds);
  read(object, "overlaps", declaration.overlaps);
  read(object, "transfers", declaration.transfers);
  read(object, "transfers_fail", declaration.transfers_fail);
  read(object, "remote", declaration.remote);
  read(object, "reads_first_state", declaration.reads_first_state);
  return declaration;
}

// Over a Shim of _manager/shim.py, which has every method whether the adapter does or not.
template <class Base>
class Bound : public Base,
              public managers::Checkpointer,
              public managers::Rewinder,
              public managers::Connector {
 public:
  explicit Bound(nb::object shim) : shim_(std::move(shim)) {}

  Declaration declaration() const override { return to_declaration(shim_.attr("declaration")); }
  std::vector<std::vector<int32_t>> tables(const Request& request) override {
    return call<std::vector<std::vector<int32_t>>>(shim_, "tables", mirror(request));
  }
  int64_t free_blocks(int32_t pool) override { return call<int64_t>(shim_, "free_blocks", pool); }
  void free(const Request& request, managers::Ending ending) override {
    constexpr const char* kNames[] = {"finished", "preempted", "aborted"};
    call_method(shim_, "free", mirror(request), kNames[static_cast<int>(ending)]);
    if (ending != managers::Ending::kPreempted) mirrors_.erase(request.id);
  }
  void begin_step() override { call_method(shim_, "begin_step"); }
  void commit(const Request& request) override { call_method(shim_, "commit", mirror(request)); }
  void end_step() override { call_method(shim_, "end_step"); }

  std::vector<managers::Copy> copies() override {
    std::vector<managers::Copy> copies;
    for (const auto& [pool, source, destination] :
         call<std::vector<std::tuple<int32_t, int32_t, int32_t>>>(shim_, "copies")) {
      copies.push_back({pool, source, destination});
    }
    return copies;
  }
  std::optional<std::vector<int32_t>> free_list(int32_t pool) override {
    return call<std::optional<std::vector<int32_t>>>(shim_, "free_list", pool);
  }
  managers::States states(const Request& request, int32_t group, int32_t end) override {
    auto [source, saves] = call<std::pair<int32_t, std::map<int32_t, int32_t>>>(
        shim_, "states", mirror(request), group, end);
    return {source, std::move(saves)};
  }
  bool fork(const Request& parent, const Request& child) override {
    const bool runs = call<bool>(shim_, "fork", mirror(parent), mirror(child));
    if (!runs) mirrors_.erase(child.id);
    return runs;
  }
  std::vector<managers::Event> events() override {
    using Fields = std::tuple<bool, uint64_t, std::optional<uint64_t>, std::vector<Token>>;
    std::vector<managers::Event> events;
    for (auto& [is_stored, key, parent, tokens] : call<std::vector<Fields>>(shim_, "events")) {
      events.push_back({is_stored, key, parent, std::move(tokens)});
    }
    return events;
  }
  std::vector<int32_t> checkpoints(const Request& request) override {
    return call<std::vector<int32_t>>(shim_, "checkpoints", mirror(request));
  }
  int32_t rewind(const Request& request, int32_t kept) override {
    if (const auto twin = mirrors_.find(request.id); twin != mirrors_.end()) {
      twin->second.known_tokens = std::min<size_t>(twin->second.known_tokens, kept);
      shim_.attr("cut")(twin->second.object, twin->second.known_tokens, request.prompt_tokens,
                        request.images.size(), request.remote_tokens);
    }
    return call<int32_t>(shim_, "rewind", mirror(request), kept);
  }
  std::vector<managers::Transfer> transfers() override {
    using Blocks = std::vector<int32_t>;
    using Fields =
        std::tuple<int64_t, Blocks, Blocks, int32_t, int32_t, int32_t, int64_t, int32_t, int32_t>;
    std::vector<managers::Transfer> transfers;
    for (auto& [id, sources, destinations, from, to, follows, request, group, tokens] :
         call<std::vector<Fields>>(shim_, "transfers")) {
      transfers.push_back({id, std::move(sources), std::move(destinations), from, to,
                           static_cast<managers::Follows>(follows), request, group, tokens});
    }
    return transfers;
  }
  void transferred(int64_t id, bool succeeded) override {
    call_method(shim_, "transferred", id, succeeded);
  }
  std::vector<int64_t> awaited() override { return call<std::vector<int64_t>>(shim_, "awaited"); }
  int64_t free_host_blocks() override { return call<int64_t>(shim_, "free_host_blocks"); }

 protected:
  struct Mirror {
    const Request* request = nullptr;
    nb::object object;
    size_t known_tokens = 0;
  };

  // The Python twin of a request, brought up to date at the cost of its new tokens.
  nb::object mirror(const Request& request) {
    Mirror& twin = mirrors_[request.id];
    if (twin.request == nullptr) {
      nb::list images;
      for (const auto [position, tokens, id] : request.images)
        images.append(nb::make_tuple(position, tokens, id));
      twin = {&request,
              shim_.attr("new_request")(images, request.remote_tokens, request.adapter_name,
                                        request.id, request.prompt_tokens, request.scope.salt,
                                        request.scope.adapter, request.priority)};
    }
    auto tokens = nb::borrow<nb::list>(nb::object(twin.object.attr("tokens")));
    while (twin.known_tokens < request.tokens.size()) {
      tokens.append(request.tokens[twin.known_tokens++]);
    }
    twin.object.attr("computed_tokens") = request.computed_tokens;
    twin.object.attr("in_flight_tokens") = request.in_flight_tokens;
    twin.object.attr("drafts") = request.drafts;
    twin.object.attr("is_finished") = request.is_finished;
    return twin.object;
  }

  nb::object shim_;
  std::map<int64_t, Mirror> mirrors_;
};

class BoundManager final : public Bound<managers::ManagerAdapter> {
 public:
  using Bound::Bound;

  std::optional<int32_t> admit(const Request& request) override {
    const auto hit = call<std::optional<int32_t>>(shim_, "admit", mirror(request));
    // Without transfers it may now be aborted without a call, and its id be used again.
    if (!hit && !nb::cast<bool>(shim_.attr("declaration").attr("transfers")))
      mirrors_.erase(request.id);
    return hit;
  }
  void drop(const Request& request) override {
    call_method(shim_, "drop", mirror(request));
    mirrors_.erase(request.id);
  }
  bool extend(const Request& request, int32_t end) override {
    return call<bool>(shim_, "extend", mirror(request), end);
  }
};

class BoundScheduler final : public Bound<managers::SchedulerAdapter> {
 public:
  using Bound::Bound;

  void add(const Request& request) override { call_method(shim_, "add", mirror(request)); }
  Batch schedule() override {
    for (const auto& [id, twin] : mirrors_) mirror(*twin.request);
    using Rows = std::vector<std::tuple<int64_t, int32_t, int32_t>>;
    auto [rows, preempted] = call<std::pair<Rows, std::vector<int64_t>>>(shim_, "schedule");
    Batch batch{{}, std::move(preempted)};
    for (const auto& [request, start, end] : rows) batch.rows.push_back({request, start, end});
    return batch;
  }
};

std::unique_ptr<managers::Adapter> adapter_of(const nb::object& shim) {
  if (nb::cast<bool>(shim.attr("schedules"))) return std::make_unique<BoundScheduler>(shim);
  return std::make_unique<BoundManager>(shim);
}

// Of a Manager of _manager/check.py.
BoundDomain manager_domain(const nb::object& subject) {
  const auto tuple_of = [](const managers::Limits& limits) {
    return std::tuple(limits.num_blocks, limits.max_requests, limits.max_model_len,
                      limits.max_step_tokens);
  };
  const auto size = [&](const char* name) { return nb::cast<int32_t>(subject.attr(name)); };
  return {managers::manager_domain(
      {.name = nb::cast<std::string>(subject.attr("name")),
       .factory =
           [=](auto& limits) {
             return adapter_of(call_method(subject, "build", tuple_of(limits)));
           },
       .first_factory =
           [=](auto& limits) { return adapter_of(subject.attr("build")(tuple_of(limits))); },
       .backend = "python",
       .replay_flags = replay_flags_of(subject),
       .context_tokens = size("context_tokens"),
       .live_requests = size("live_requests"),
       .pool_blocks = size("pool_blocks")})};
}

}  // namespace

void bind_manager(nb::module_& module) { module.def("manager_domain", manager_domain); }

}  // namespace kvproof::python
