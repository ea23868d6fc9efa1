// The search's way to a subject in a Python process of its own.
#include <absl/strings/str_cat.h>

#include "base/files/text_input.h"
#include "properties/search/errors.h"
#include "properties/search/whereabouts.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

nb::bytes bytes_of(const std::string& text) { return nb::bytes(text.data(), text.size()); }

nb::module_ host_module() { return nb::module_::import_("kvproof._subjects.host"); }

// A subject's own exceptions are failures. These say that it cannot be checked, which for the
// command is bad input. A function of the package, which has no `flag`, raises them as they are.
template <class Action>
std::invoke_result_t<Action> in_python(const std::string& flag, const Action& action) {
  const nb::gil_scoped_acquire gil;
  try {
    return action();
  } catch (const nb::python_error& error) {
    if (flag.empty()) throw;
    const auto why = absl::StrCat(
        flag, ": ", nb::cast<std::string>(host_module().attr("one_line")(error.value())));
    if (error.matches(host_module().attr("Undecided"))) throw search::Undecided(why);
    throw files::InputError(why);
  }
}

class PythonWorker final : public search::Worker {
 public:
  PythonWorker(const nb::handle& worker, std::string flag)
      : flag_(std::move(flag)),
        worker_(nb::borrow(worker)),
        whereabouts_(nb::cast<search::SharedWhereabouts&>(worker.attr("whereabouts"))) {}

  ~PythonWorker() override {
    const nb::gil_scoped_acquire gil;
    worker_.attr("close")();
    worker_.reset();
  }
  PythonWorker(const PythonWorker&) = delete;
  PythonWorker& operator=(const PythonWorker&) = delete;

  Reply call(const std::string& request, search::Seconds timeout) override {
    return in_python(flag_, [&]() -> Reply {
      const nb::object reply = worker_.attr("call")(bytes_of(request), timeout.count());
      if (nb::bytes answer; nb::try_cast(reply, answer))
        return std::string(answer.c_str(), answer.size());
      search::Failure failure = failure_of(reply, "");
      failure.operations = whereabouts_->operation;
      return failure;
    });
  }

  std::string restart() override {
    return in_python(flag_, [&] { return nb::cast<std::string>(worker_.attr("restart")()); });
  }
  int64_t operation_under_way() const override { return whereabouts_->operation; }
  void interrupt() override {
    in_python(flag_, [&] { worker_.attr("kill")(); });
  }

 private:
  const std::string flag_;
  nb::object worker_;
  const search::SharedWhereabouts& whereabouts_;
};

nb::module_ engine_module() { return nb::module_::import_("kvproof._engine.check"); }

// What an error begins with.
std::string flag_words(const cli::SubjectFlags& flags) {
  return flags.is_engine() ? "the engine" : "--subject " + flags.name;
}

nb::object deployment_of(const cli::SubjectFlags& flags) {
  nb::list words;
  for (const std::string& word : flags.deployment.command) words.append(bytes_of(word));
  return engine_module().attr("of_flags")(
      words, bytes_of(flags.deployment.gpu),
      flags.is_saved ? nb::cast(flags.deployment.environment) : nb::none(), flags.is_typed,
      flags.fails_on_drafts);
}

nb::object hosted(const cli::SubjectFlags& flags) {
  if (flags.is_engine()) return engine_module().attr("hosted")(deployment_of(flags));
  nb::dict settings;
  for (const auto& [name, value] : flags.settings) settings[bytes_of(name)] = bytes_of(value);
  return host_module().attr("hosted")(bytes_of(flags.name), flags.contract, flags.is_wiring,
                                      settings);
}

search::Job host_subject(const cli::SubjectFlags& flags) {
  return in_python(flag_words(flags), [&] {
    const nb::object both = hosted(flags);
    auto bound = nb::cast<BoundDomain>(both[0]);
    search::AnyDomain* domain = bound.domain.get();
    auto let_go = [held = std::move(bound.domain)](search::AnyDomain*) mutable {
      const nb::gil_scoped_acquire gil;
      held.reset();
    };
    return search::Job({domain, std::move(let_go)},
                       std::make_unique<PythonWorker>(both[1], flag_words(flags)));
  });
}

std::string ask_engine(const cli::SubjectFlags& flags, const std::string& question,
                       const std::string& about) {
  return in_python(flag_words(flags), [&] {
    return nb::cast<std::string>(
        engine_module().attr("ask")(deployment_of(flags), question, bytes_of(about)));
  });
}

}  // namespace

std::unique_ptr<search::Worker> python_worker(const nb::handle& worker) {
  return std::make_unique<PythonWorker>(worker, "");
}

cli::Host python_host() { return {host_subject, ask_engine}; }

}  // namespace kvproof::python
