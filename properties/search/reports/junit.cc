#include "properties/search/reports/junit.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <pugixml.hpp>
#include <sstream>

#include "properties/search/report_text.h"

namespace kvproof::search {
namespace {

using absl::StrCat;
using nlohmann::json;

// XML has no way to write most control characters, two non-characters, or bytes that are not UTF-8.
std::string legible(const std::string& text) {
  const std::string utf8 =
      json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
  std::string shown;
  for (const char c : absl::StrReplaceAll(utf8, {{"\uFFFE", "\uFFFD"}, {"\uFFFF", "\uFFFD"}})) {
    const bool is_control = static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t';
    shown += is_control ? absl::StrFormat("\\x%02x", c) : std::string(1, c);
  }
  return shown;
}

void set(pugi::xml_node node, const char* name, const absl::AlphaNum& value) {
  node.append_attribute(name) = legible(StrCat(value)).c_str();
}

pugi::xml_node add_test(pugi::xml_node suite, const Report& report, const std::string& name) {
  pugi::xml_node test = suite.append_child("testcase");
  set(test, "classname", report.subject);
  set(test, "name", name);
  return test;
}

void add_outcome(pugi::xml_node test, const char* kind, const std::string& text) {
  pugi::xml_node outcome = test.append_child(kind);
  set(outcome, "message", text.substr(0, text.find('\n')));
  outcome.text() = legible(text).c_str();
}

// Services follow a test by its name, so that has the place only where it must.
std::string test_name(const Failure& failure, const Report& report) {
  const auto alike = std::ranges::count(report.findings, failure.cause(),
                                        [](const Finding& one) { return one.failure.cause(); });
  return alike > 1 ? failure.name() : failure.cause();
}

}  // namespace

std::string to_junit(const Report& report) {
  const auto known = std::ranges::count_if(report.findings, &Finding::is_known);
  const std::string seconds = absl::StrFormat("%.3f", report.seconds);
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuites").append_child("testsuite");
  set(suite, "name", "kvproof");
  set(suite, "tests", 1 + report.findings.size());
  set(suite, "failures", std::ssize(report.findings) - known);
  set(suite, "errors", report.problems.empty() ? 0 : 1);
  set(suite, "skipped", known);
  set(suite, "time", seconds);

  pugi::xml_node run = add_test(suite, report, "the campaign runs to its end");
  set(run, "time", seconds);
  if (!report.problems.empty()) add_outcome(run, "error", absl::StrJoin(report.problems, "\n"));
  run.append_child("system-out").text() =
      legible(StrCat(count_words(report), report.seed ? StrCat(", seed ", *report.seed) : "",
                     report.shard ? StrCat(", shard ", report.shard->text()) : "", "\n",
                     coverage_lines(report, false)))
          .c_str();
  for (const Finding& finding : report.findings) {
    pugi::xml_node test = add_test(suite, report, test_name(finding.failure, report));
    add_outcome(test, finding.is_known ? "skipped" : "failure", finding_lines(finding));
    // Jenkins and GitLab make a link of this.
    if (!finding.picture.empty())
      test.append_child("system-out").text() =
          legible(StrCat("[[ATTACHMENT|", finding.picture, "]]")).c_str();
  }
  std::ostringstream text;
  document.save(text, "  ");
  return text.str();
}

}  // namespace kvproof::search
