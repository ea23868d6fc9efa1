#include "cli/engines.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/input.h"

namespace kvproof::cli {

std::vector<std::string> take_engine_command(std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (dashes == arguments.end()) return {};
  const std::string& command = arguments.front();
  // Elsewhere the dashes only end the flags, before a file whose name looks like one.
  const bool takes_one =
      command == "check" || command == "layout" || command == "prove" ||
      (command == "replay" && arguments.end() - dashes > 2 && dashes[2] == "serve");
  if (!takes_one) return {};
  std::vector<std::string> words(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  return words;
}

void require_to_fit_subject(const std::string& flag, bool is_geometry, const Flags& flags) {
  const SubjectFlags& subject = flags.subject;
  const bool is_our_own =
      is_geometry || flag == "--fault" || flag == "--backend" || flag == "--features";
  if (subject.is_engine() && (is_our_own || flag == "--subject")) {
    throw InputError(flag + " is not for an engine, which takes its own flags after \"--\"");
  }
  if (!subject.name.empty() && is_our_own) {
    throw InputError(absl::StrCat(flag, " is for kvproof's own implementation; a ",
                                  "--subject declares its own groups and features"));
  }
  // A file may yet turn out to be an engine's.
  if ((flag == "--gpu" || flag == "--strict-drafts") && !subject.is_engine() &&
      flags.file.empty()) {
    throw InputError(flag + " is for an engine; add its command, as in \"-- vllm serve MODEL\"");
  }
}

const Host& host_of(const Flags& flags) {
  if (flags.host) return *flags.host;
  throw InputError(absl::StrCat(flags.subject.is_engine() ? "an engine" : "--subject",
                                " needs the kvproof command of the Python package: in the "
                                "environment of your engine, install kvproof's wheel, or run "
                                "`pip install .` in its folder"));
}

nlohmann::ordered_json ask_engine(const Flags& flags, const std::string& question) {
  return nlohmann::ordered_json::parse(host_of(flags).ask_engine(flags.subject, question, ""));
}

}  // namespace kvproof::cli
