#include "properties/search/library.h"
#include "properties/search/whereabouts.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

using search::Conclusion;
using search::SharedWhereabouts;

std::string text_of(const nb::handle& bytes) {
  const auto known = nb::cast<nb::bytes>(bytes);
  return {known.c_str(), known.size()};
}

nb::bytes as_bytes(const std::string& text) { return nb::bytes(text.data(), text.size()); }

template <class Action>
auto uninterrupted(const Action& action) {
  try {
    return action();
  } catch (const Interruption& interruption) {
    std::rethrow_exception(interruption.cause);
  }
}

// `budget` is a Budget of _subjects/checking.py.
Conclusion conclude(const BoundDomain& bound, const nb::handle& worker, const nb::handle& budget) {
  search::Plan plan{.seed = nb::cast<uint64_t>(budget.attr("seed")),
                    .histories = nb::cast<std::optional<int64_t>>(budget.attr("cases")),
                    .operations = nb::cast<std::optional<int64_t>>(budget.attr("operations")),
                    .shrink_time = search::Seconds(nb::cast<double>(budget.attr("shrink_seconds"))),
                    .out = text_of(budget.attr("out"))};
  if (const auto seconds = nb::cast<std::optional<double>>(budget.attr("seconds"))) {
    plan.time = search::Seconds(*seconds);
  }
  if (const std::string known = text_of(budget.attr("known")); !known.empty()) {
    plan.known = search::KnownFailures::read(known);
  }
  if (!worker.is_none()) plan.timeout = search::Seconds(nb::cast<double>(budget.attr("timeout")));
  return uninterrupted([&] {
    return search::conclude(
        search::Job(bound.domain, worker.is_none() ? nullptr : python_worker(worker)),
        std::move(plan), text_of(budget.attr("replay")));
  });
}

nb::bytes answer(const BoundDomain& bound, const nb::bytes& request) {
  return as_bytes(uninterrupted([&] { return search::answer(*bound.domain, text_of(request)); }));
}

void bind_whereabouts(nb::module_& module) {
  nb::class_<SharedWhereabouts>(module, "Whereabouts")
      .def("__init__", [](SharedWhereabouts* self,
                          const nb::bytes& file) { new (self) SharedWhereabouts(text_of(file)); })
      .def("claim", &SharedWhereabouts::claim)
      .def("reset", [](const SharedWhereabouts& self) { self->reset(); })
      .def_prop_ro("beats", [](const SharedWhereabouts& self) { return self->beats.load(); })
      .def_prop_ro("call", [](const SharedWhereabouts& self) { return self->call_name(); })
      .def_prop_rw(
          "is_importing", [](const SharedWhereabouts& self) { return self->is_importing.load(); },
          [](const SharedWhereabouts& self, bool is_importing) {
            self->is_importing = is_importing;
          });
}

}  // namespace

search::Failure failure_of(const nb::handle& trouble, const std::string& rule) {
  return {.rule = rule,
          .detail = nb::cast<std::string>(trouble.attr("text")),
          .place = nb::cast<std::string>(trouble.attr("place")),
          .trouble = nb::cast<std::string>(trouble.attr("words")),
          .is_fatal = nb::cast<bool>(trouble.attr("is_fatal"))};
}

search::Settings settings_of(const nb::handle& subject) {
  return nb::cast<search::Settings>(subject.attr("settings")());
}

std::vector<std::string> replay_flags_of(const nb::handle& subject) {
  std::vector<std::string> flags;
  for (const nb::handle flag : subject.attr("replay_flags")) flags.push_back(text_of(flag));
  return flags;
}

void bind_search(nb::module_& module) {
  nb::class_<BoundDomain>(module, "Domain").def("answer", answer);
  nb::class_<Conclusion>(module, "Conclusion")
      .def_prop_ro("rule", &Conclusion::rule)
      .def_prop_ro("text", [](const Conclusion& self) { return as_bytes(self.text); })
      .def_prop_ro("file", [](const Conclusion& self) { return as_bytes(self.file()); })
      .def_prop_ro("trouble",
                   [](const Conclusion& self) { return self.finding.value().failure.trouble; })
      .def_ro("is_undecided", &Conclusion::is_undecided)
      .def_ro("reached", &Conclusion::reached);
  module.def("conclude", conclude, nb::arg(), nb::arg().none(), nb::arg());
  module.def("saved_settings", [](const nb::bytes& file) {
    return search::purpose_of(files::read_text(text_of(file)), text_of(file)).settings;
  });
  bind_whereabouts(module);
}

}  // namespace kvproof::python
