#include "properties/search/reports/report_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files/json_input.h"
#include "base/files/saving.h"
#include "base/files/shell_word.h"

namespace kvproof::search {
namespace {

using files::Field;
using files::Object;
using nlohmann::ordered_json;

int64_t read_count(const Field& field) {
  // Far above any night's, and far enough below the limit for sums.
  constexpr int64_t kMost = int64_t{1} << 44;
  return field.integer(0, kMost);
}

Counts read_counts(const Field& field) {
  Object fields(field);
  Counts counts;
  for (const std::string& name : fields.keys()) counts[name] = read_count(fields.get(name));
  return counts;
}

std::vector<std::string> read_texts(const std::optional<Field>& field) {
  std::vector<std::string> texts;
  for (const Field& item : field ? field->items() : std::vector<Field>())
    texts.push_back(item.text());
  return texts;
}

ordered_json text_or_null(const std::string& text) {
  return text.empty() ? ordered_json() : ordered_json(text);
}

ordered_json to_json(const Finding& finding, Detail detail) {
  const Failure& failure = finding.failure;
  ordered_json object = {
      {"invariant", failure.rule},          {"operations", failure.operations},
      {"file", text_or_null(finding.file)}, {"detail", failure.detail},
      {"cause", failure.cause()},           {"place", text_or_null(failure.place)}};
  if (detail == Detail::kBrief) return object;
  object.update({{"picture", text_or_null(finding.picture)},
                 {"count", finding.count},
                 {"known", finding.is_known},
                 {"origin", finding.origin},
                 {"replay_flags", files::shell_words(finding.replay_flags)},
                 {"text", finding.text},
                 {"history", finding.history}});
  return object;
}

// It becomes part of a file's name.
std::string read_invariant(const Field& field) {
  std::string id = field.text();
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  if (id.empty() || !std::ranges::all_of(id, is_plain)) field.fail("is not the id of an invariant");
  return id;
}

// They are quoted afresh, since a report may come from anywhere and the command is pasted.
std::vector<std::string> read_replay_flags(const Field& field) {
  std::optional<std::vector<std::string>> words = files::read_shell_words(field.text());
  if (!words) field.fail("has a quote that is not closed");
  return std::move(*words);
}

// The format has a cause as the rule, and then any trouble.
std::string read_trouble(const Field& field, const std::string& rule) {
  const std::string cause = field.text();
  if (cause == rule) return "";
  if (!cause.starts_with(rule + ": ") || cause == rule + ": ")
    field.fail("does not go with the invariant");
  return cause.substr(rule.size() + 2);
}

Finding read_finding(const Field& field) {
  Object fields(field);
  const std::optional<Field> picture = fields.find("picture");
  if (picture && !picture->text().ends_with(".html")) picture->fail("is not the name of a page");
  const std::optional<Field> place = fields.find("place");
  const std::string rule = read_invariant(fields.get("invariant"));
  // Not within the braces below: GCC 12 destroys a nested aggregate twice if a later field throws.
  Failure failure{.rule = rule,
                  .detail = fields.get("detail").text(),
                  .operations = read_count(fields.get("operations")),
                  .place = place ? place->text() : "",
                  .trouble = read_trouble(fields.get("cause"), rule)};
  return {.failure = std::move(failure),
          .history = fields.get("history").text(),
          .text = fields.get("text").text(),
          .origin = fields.get("origin").text(),
          .replay_flags = read_replay_flags(fields.get("replay_flags")),
          .picture = picture ? picture->text() : "",
          .count = read_count(fields.get("count")),
          .is_known = fields.get("known").boolean()};
}

Run read_run(const Field& field) {
  Object fields(field);
  return {fields.get("id").bits(), read_count(fields.get("started")),
          fields.get("seed_is_drawn").boolean(), fields.get("settings").text()};
}

// What the first release did not write.
void read_claims(Object& fields, Report& report) {
  if (const auto run = fields.find("run")) report.run = read_run(*run);
  if (const auto nouns = fields.find("nouns")) {
    Object of(*nouns);
    report.nouns = {of.get("case").text(), of.get("operation").text()};
  }
  if (const auto engine = fields.find("engine")) {
    Object of(*engine);
    report.engine = {of.get("name").text(), of.get("version").text()};
  }
  if (const auto sizes = fields.find("sizes")) report.sizes = read_counts(*sizes);
  report.not_checked = read_texts(fields.find("not_checked"));
  report.shortfalls = read_texts(fields.find("shortfalls"));
  report.remarks = read_texts(fields.find("remarks"));
  int64_t guess = report.histories + report.corpus.replayed;
  // If it reached nothing, the histories that failed did so at once.
  if (std::ranges::none_of(report.reached, [](const auto& one) { return one.second > 0; })) {
    for (const Finding& finding : report.findings) guess -= std::min(finding.count, guess);
  }
  const std::optional<Field> checked = fields.find("checked");
  report.checked = checked ? read_count(*checked) : guess;
}

Report read_report(const Field& root) {
  Object fields(root);
  const std::optional<Field> shard = fields.find("shard");
  if (!shard) root.fail("not the report of a shard; `check --shard` writes one under --out");
  files::check_version(fields.get("version"));
  Report report{.subject = fields.get("subject").text(),
                .backend = fields.get("backend").text(),
                .device = fields.get("device").text(),
                .seed = fields.get("seed").bits(),
                .shard = Shard::parse(shard->text()),
                .histories = read_count(fields.get("histories")),
                .operations = read_count(fields.get("operations")),
                .seconds = fields.get("seconds").number(0, 1e12)};
  if (!report.shard) shard->fail("expected I/N, such as 3/8");
  report.reached = read_counts(fields.get("reached"));
  Object corpus(fields.get("corpus"));
  report.corpus = {read_count(corpus.get("replayed")), read_count(corpus.get("mutated")),
                   read_count(corpus.get("added"))};
  for (const Field& finding : fields.get("failures").items())
    report.findings.push_back(read_finding(finding));
  report.problems = read_texts(fields.get("problems"));
  read_claims(fields, report);
  return report;
}

// No two shards of a campaign share one.
std::string report_file_name(Shard shard) {
  return shard.count == 1 ? "report.json"
                          : absl::StrCat("report-", shard.number, "-of-", shard.count, ".json");
}

std::optional<Report> report_in(const std::filesystem::path& file) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(file, absent)) return {};
  try {
    return read_report_file(file);
  } catch (const files::InputError&) {
    return {};
  }
}

// A run with the same seed finds the same failures again, unless they are fixed.
bool must_be_kept(const Report& earlier, const Report& report) {
  const bool has_other_settings = earlier.run && earlier.run->settings != report.run->settings;
  return earlier.subject != report.subject || has_other_settings ||
         (earlier.seed != report.seed && earlier.new_finding() != nullptr);
}

}  // namespace

ordered_json to_json(const Report& report, Detail detail) {
  ordered_json object;
  if (detail == Detail::kWhole) {
    object = {
        {"version", files::kFormatVersion},
        {"subject", report.subject},
        {"nouns", {{"case", report.nouns.of_case}, {"operation", report.nouns.of_operation}}}};
    if (report.shard) object["shard"] = report.shard->text();
    if (const auto& run = report.run) {
      object["run"] = {{"id", run->id},
                       {"started", run->started},
                       {"seed_is_drawn", run->is_seed_drawn},
                       {"settings", run->settings}};
    }
    object["shortfalls"] = report.shortfalls;
    object["corpus"] = {{"replayed", report.corpus.replayed},
                        {"mutated", report.corpus.mutated},
                        {"added", report.corpus.added}};
  }
  object["backend"] = report.backend;
  object["device"] = report.device;
  if (const auto& engine = report.engine) {
    object["engine"] = {{"name", engine->name}, {"version", engine->version}};
    object["steps"] = report.operations;
  }
  if (report.seed) object["seed"] = *report.seed;
  object.update({{"complete", report.problems.empty()},
                 {"problems", report.problems},
                 {"histories", report.histories},
                 {"checked", report.checked},
                 {"operations", report.operations},
                 {"seconds", report.seconds},
                 {"sizes", report.sizes},
                 {"not_checked", report.not_checked},
                 {"remarks", report.remarks},
                 {"reached", report.reached},
                 {"failures", ordered_json::array()}});
  for (const Finding& finding : report.findings)
    object["failures"].push_back(to_json(finding, detail));
  return object;
}

std::string to_json_text(const Report& report, Detail detail) {
  // A file's name need not be UTF-8.
  return to_json(report, detail).dump(2, ' ', false, ordered_json::error_handler_t::replace) + "\n";
}

Report read_report_file(const std::string& file) {
  Report report;
  files::read_json(file, [&](const Field& root) { report = read_report(root); });
  return report;
}

std::string save_report(const Report& report, const std::string& folder) {
  const std::filesystem::path file =
      folder / std::filesystem::path(report_file_name(*report.shard));
  std::filesystem::path aside;
  if (const auto earlier = report_in(file); earlier && must_be_kept(*earlier, report)) {
    aside = file;
    aside.replace_extension(
        absl::StrFormat(".%08x.json", earlier->run ? earlier->run->id : earlier->seed.value()));
    std::filesystem::rename(file, aside);
  }
  files::save(file, to_json_text(report));
  return aside;
}

bool is_report_file_name(const std::string& name) {
  return name.starts_with("report") && name.ends_with(".json");
}
}  // namespace kvproof::search
