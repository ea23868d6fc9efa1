#include "properties/search/reports/report_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/files/json_input.h"

namespace kvproof::campaigns {
namespace {

using files::Field;
using files::Object;
using nlohmann::ordered_json;

int64_t read_count(const Field& field) {
  // Far above any night's, and far enough below the limit for sums.
  constexpr int64_t kMost = int64_t{1} << 44;
  return field.integer(0, kMost);
}

ordered_json to_json(const Group& group) {
  const Failure& failure = group.shortest;
  return {{"invariant", failure.invariant},
          {"operations", failure.operations},
          {"file", group.file.empty() ? ordered_json() : ordered_json(group.file)},
          {"picture", group.picture.empty() ? ordered_json() : ordered_json(group.picture)},
          {"detail", failure.detail},
          {"cause", failure.cause},
          {"count", group.count},
          {"known", group.is_known},
          {"origin", group.origin},
          {"replay_flags", group.replay_flags},
          {"text", failure.text},
          {"history", failure.history}};
}

// It becomes part of a file's name.
std::string read_invariant(const Field& field) {
  std::string id = field.text();
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '-'; };
  if (id.empty() || !std::ranges::all_of(id, is_plain)) field.fail("is not the id of an invariant");
  return id;
}

Group read_group(const Field& field) {
  Object fields(field);
  const std::optional<Field> picture = fields.find("picture");
  if (picture && !picture->text().ends_with(".html")) picture->fail("is not the name of a page");
  return {.shortest = {.invariant = read_invariant(fields.get("invariant")),
                       .cause = fields.get("cause").text(),
                       .detail = fields.get("detail").text(),
                       .text = fields.get("text").text(),
                       .history = fields.get("history").text(),
                       .operations = read_count(fields.get("operations"))},
          .origin = fields.get("origin").text(),
          .replay_flags = fields.get("replay_flags").text(),
          .count = read_count(fields.get("count")),
          .is_known = fields.get("known").boolean(),
          .picture = picture ? picture->text() : ""};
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
  Object reached(fields.get("reached"));
  for (const std::string& name : reached.keys())
    report.reached[name] = read_count(reached.get(name));
  Object corpus(fields.get("corpus"));
  report.corpus = {read_count(corpus.get("replayed")), read_count(corpus.get("mutated")),
                   read_count(corpus.get("added"))};
  for (const Field& group : fields.get("failures").items())
    report.groups.push_back(read_group(group));
  for (const Field& problem : fields.get("problems").items())
    report.problems.push_back(problem.text());
  return report;
}

}  // namespace

std::string to_json_text(const Report& report) {
  ordered_json object = {{"version", files::kFormatVersion},
                         {"subject", report.subject},
                         {"backend", report.backend},
                         {"device", report.device}};
  if (report.seed) object["seed"] = *report.seed;
  if (report.shard) object["shard"] = report.shard->text();
  object["complete"] = report.problems.empty();
  object["problems"] = report.problems;
  object["histories"] = report.histories;
  object["operations"] = report.operations;
  object["seconds"] = report.seconds;
  object["corpus"] = {{"replayed", report.corpus.replayed},
                      {"mutated", report.corpus.mutated},
                      {"added", report.corpus.added}};
  object["reached"] = report.reached;
  object["failures"] = ordered_json::array();
  for (const Group& group : report.groups) object["failures"].push_back(to_json(group));
  // A file's name need not be UTF-8.
  return object.dump(2, ' ', false, ordered_json::error_handler_t::replace) + "\n";
}

Report read_report_file(const std::string& file) {
  Report report;
  files::read_json(file, [&](const Field& root) { report = read_report(root); });
  return report;
}

std::string report_file_name(Shard shard) {
  return shard.count == 1 ? "report.json"
                          : absl::StrCat("report-", shard.number, "-of-", shard.count, ".json");
}

bool is_report_file_name(const std::string& name) {
  return name.starts_with("report") && name.ends_with(".json");
}

}  // namespace kvproof::campaigns
