// `kvproof invariants`: every rule, one of them in full, or the manual's page.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files/spelling.h"
#include "cli/input.h"
#include "cli/report.h"
#include "cli/spec/entries.h"
#include "cli/spec/page.h"
#include "properties/faults/witnesses.h"
#include "properties/histories/history_file.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using nlohmann::ordered_json;
using spec::Entry;

std::vector<std::string> fault_names(const Entry& entry) {
  std::vector<std::string> names(entry.bugs.size());
  std::ranges::transform(entry.bugs, names.begin(), &properties::Bug::name);
  return names;
}

ordered_json to_json(const Entry& entry) {
  return {{"id", entry.id},
          {"statement", entry.statement},
          {"level", entry.level},
          {"faults", fault_names(entry)},
          {"formula", entry.explanation.formula},
          {"why", entry.explanation.why},
          {"file", entry.source.file},
          {"function", entry.source.function},
          {"explored", entry.is_explored},
          {"obligations", entry.obligations()}};
}

void print_all(const Flags& flags, Console& console) {
  ordered_json list;
  for (const Entry& entry : spec::entries()) {
    list.push_back(to_json(entry));
    if (flags.json) continue;
    console.results << absl::StrFormat("%-9s %-11s %s\n", entry.id, std::string(entry.level),
                                       entry.statement);
    if (entry.bugs.empty()) continue;
    console.results << absl::StrFormat("%21s catches %s\n", "",
                                       absl::StrJoin(fault_names(entry), ", "));
  }
  if (flags.json) print_json({{"invariants", list}}, console);
}

Entry entry_named(const std::string& typed) {
  const std::string id = absl::AsciiStrToUpper(typed);
  std::vector<std::string> ids;
  for (const Entry& entry : spec::entries()) {
    if (entry.id == id) return entry;
    ids.emplace_back(entry.id);
  }
  throw InputError(StrCat(properties::quoted(typed), " is no invariant; ",
                          files::suggestion(id, ids), "`kvproof invariants` lists them"));
}

void print_one(const Flags& flags, Console& console) {
  const Entry entry = entry_named(flags.invariant);
  const std::optional<properties::Witness> witness = properties::find_witness(entry.id);
  const std::string example =
      !witness ? StrCat(entry.explanation.example, "\n")
               : StrCat(witness->mistake,
                        witness->fault.empty() ? "" : StrCat(" (--fault ", witness->fault, ")"),
                        "\n\n", describe(witness->counterexample));
  if (flags.json) {
    ordered_json object = to_json(entry);
    object["example"] = example;
    object["history"] =
        witness ? ordered_json(to_json_lines(witness->counterexample.history)) : ordered_json();
    return print_json({{"invariants", ordered_json::array({object})}}, console);
  }
  const auto line = [&](const char* label, const std::string& text) {
    console.results << absl::StrFormat("  %-11s %s\n", label,
                                       absl::StrReplaceAll(text, {{"\n", "\n              "}}));
  };
  console.results << entry.id << "  " << entry.statement << "\n";
  line("formula", entry.explanation.formula);
  line("why", entry.explanation.why);
  line("checked by", StrCat(entry.source.function, " in ", entry.source.file));
  line("it is", entry.assurance());
  if (!entry.obligations().empty()) line("obligations", absl::StrJoin(entry.obligations(), ", "));
  for (const properties::Bug* bug : entry.bugs)
    line(bug == entry.bugs[0] ? "broken by" : "", StrCat(bug->name, " (", bug->source, ")"));
  console.results << "\nA violation: " << example;
}

}  // namespace

Exit list_invariants(const Flags& flags, Console& console) {
  if (flags.markdown) {
    console.results << spec::markdown_page();
  } else {
    flags.invariant.empty() ? print_all(flags, console) : print_one(flags, console);
  }
  return Exit::kHolds;
}

}  // namespace kvproof::cli
