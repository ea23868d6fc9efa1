// A campaign's way to a user's manager: a Host of _host.py.
#include <absl/strings/str_cat.h>

#include "base/files/text_input.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

class PythonHost final : public campaigns::ManagerHost {
 public:
  explicit PythonHost(std::string subject) : subject_(std::move(subject)) {
    in_python([&] {
      host_ =
          nb::module_::import_("kvproof._subjects.host").attr("Host")(nb::bytes(subject_.c_str()));
    });
  }

  ~PythonHost() override {
    const nb::gil_scoped_acquire gil;
    host_.attr("close")();
    host_.reset();
  }
  PythonHost(const PythonHost&) = delete;
  PythonHost& operator=(const PythonHost&) = delete;

  managers::Declaration load() override {
    return in_python([&] { return to_declaration(host_.attr("load")()); });
  }

  Answer run(const std::string& history, campaigns::Seconds timeout) override {
    return in_python([&]() -> Answer {
      const nb::object answer = host_.attr("run")(history, timeout.count());
      return {to_verdict(answer[0]), nb::cast<std::string>(answer[1])};
    });
  }

  void interrupt() override {
    in_python([&] { host_.attr("interrupt")(); });
  }

 private:
  // A manager's own exceptions are verdicts. These say that the subject cannot be tested.
  template <class Action>
  std::invoke_result_t<Action> in_python(const Action& action) const {
    const nb::gil_scoped_acquire gil;
    try {
      return action();
    } catch (const nb::python_error& error) {
      const auto why = nb::cast<std::string>(
          nb::module_::import_("kvproof._subjects.host").attr("one_line")(error.value()));
      throw files::InputError(absl::StrCat("--subject ", subject_, ": ", why));
    }
  }

  const std::string subject_;
  nb::object host_;
};

}  // namespace

std::unique_ptr<campaigns::ManagerHost> host_manager(const std::string& subject) {
  return std::make_unique<PythonHost>(subject);
}

}  // namespace kvproof::python
