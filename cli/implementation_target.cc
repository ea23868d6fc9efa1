#include "cli/implementation_target.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/report.h"
#include "properties/cache/recorder.h"
#include "properties/histories/generator.h"
#include "properties/histories/history_file.h"
#include "properties/histories/mutants.h"
#include "properties/histories/shrinker.h"
#include "properties/search/sandbox.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using campaigns::Reply;
using campaigns::Seconds;
using campaigns::Trial;
using kernels::Backend;
using nlohmann::json;
using properties::History;
using properties::situations;

// Messages to and from the worker are CBOR, which takes any bytes for text.
std::string packed(const json& message) {
  std::string bytes;
  json::to_cbor(message, bytes);
  return bytes;
}

properties::Failure failure_from(const json& message) {
  return {.rule = message.at(0),
          .detail = message.at(2),
          .operations = message.at(1),
          .trouble = message.at(0) == "RUN-1" ? "exception" : ""};
}

History history_of(const OwnSubject& subject, const Trial& trial) {
  return trial.text ? properties::read_history_text(*trial.text, trial.name)
                    : properties::generate_history(subject.seed, *trial.index, subject.layout,
                                                   subject.features);
}

// Which situations one operation reached together, and with which kinds of groups.
class Marks {
 public:
  void observe(const properties::Reached& reached, const Config& config) {
    std::vector<uint64_t> now;
    for (size_t at = 0; at < reached.counts.size(); ++at) {
      if (reached.counts[at] == before_.counts[at]) continue;
      // Those that are pairs already would give far too many.
      if (situations()[at].find('+') == std::string::npos) now.push_back(at);
    }
    before_ = reached;
    for (size_t at = 0; at < now.size(); ++at) {
      const uint64_t base = now[at] << 16U;
      for (size_t other = 0; other < at; ++other) all.insert(base + now[other]);
      for (const GroupConfig& group : config.groups)
        all.insert(base + situations().size() + static_cast<uint64_t>(group.kind));
    }
  }

  std::set<uint64_t> all;

 private:
  properties::Reached before_;
};

// What lives in the worker's process.
class Worker {
 public:
  explicit Worker(const OwnSubject& subject) : subject_(subject) {}

  json answer(const json& request) {
    try {
      open(request.at("backend"));
    } catch (const kernels::DeviceError& error) {
      return {{"no_device", error.what()}};
    }
    Trial trial;
    if (request.contains("index")) trial.index = request.at("index");
    if (request.contains("text")) trial.text = request.at("text");
    if (request.contains("picture")) return draw(trial, request.at("picture"));
    if (trial.index || trial.text) return run(trial);
    return {{"backend", devices_[0]->backend()}, {"device", describe(*devices_[0], true)}};
  }

 private:
  void open(const json& given) {
    if (!devices_.empty()) return;
    const Backend backend = given.is_null() ? kernels::best_backend() : given.get<Backend>();
    devices_.push_back(kernels::open_device(backend, 32));
    if (backend == Backend::kCpu) devices_.push_back(kernels::open_device(backend, 64));
  }

  json draw(const Trial& trial, const json& given) {
    const History history = history_of(subject_, trial);
    const auto failure = given.is_null() ? std::nullopt : std::optional(failure_from(given));
    picture::Film film;
    for (const auto& device : devices_) {
      film = picture::record(history, failure, subject_.implementation, *device);
      if (!failure || !film.differences.empty()) break;
    }
    film.subject = subject_name(subject_.fault);
    return {{"page", to_html(film)}};
  }

  // The seed's histories take turns at the lane counts, and a stored one gets both.
  json run(const Trial& trial) {
    const History history = history_of(subject_, trial);
    Marks marks;
    properties::Verdict verdict;
    for (size_t at = 0; at < devices_.size() && !verdict.failure; ++at) {
      if (trial.index && *trial.index % devices_.size() != at) continue;
      marks = {};
      verdict = check_history(history, subject_.implementation, *devices_[at],
                              [&](const Operation&, const properties::Checker& checker) {
                                if (subject_.wants_marks)
                                  marks.observe(checker.reached(), history.config);
                                return true;
                              });
    }
    json reply = {{"operations", verdict.operations},
                  {"reached", verdict.reached.counts},
                  {"marks", marks.all}};
    if (const auto& failure = verdict.failure) {
      reply["failure"] = {failure->rule, failure->operations, failure->detail};
    }
    return reply;
  }

  const OwnSubject& subject_;
  std::vector<std::unique_ptr<kernels::Device>> devices_;
};

campaigns::Failure failure_of(History history, const properties::Failure& failure,
                              const std::string& trouble = "") {
  history.operations.resize(failure.operations);
  const std::string id = failure.rule;
  return {.invariant = id,
          .cause = trouble.empty() ? id : StrCat(id, ": ", trouble),
          .detail = failure.detail,
          .text = describe({history, failure}),
          .history = to_json_lines(history),
          .operations = failure.operations};
}

// A worker that is gone cannot say how far it got. Shrinking finds out.
campaigns::Failure failure_of(History history, const Reply& reply, Seconds timeout) {
  const auto [trouble, detail] = [&]() -> std::pair<std::string, std::string> {
    if (reply.kind == Reply::Kind::kCrash)
      return {reply.text, StrCat("its process ended: ", reply.text)};
    if (reply.kind == Reply::Kind::kException)
      return {"exception", StrCat("it threw: ", reply.text)};
    return {"hang", absl::StrFormat("it did not return within %g s", timeout.count())};
  }();
  const int64_t operations = std::ssize(history.operations);
  return failure_of(std::move(history), {"RUN-1", detail, operations}, trouble);
}

class ImplementationTarget final : public campaigns::Target {
 public:
  explicit ImplementationTarget(OwnSubject subject)
      : subject_(std::move(subject)), worker_(subject_), sandbox_([this](const std::string& bytes) {
          return packed(worker_.answer(json::from_cbor(bytes)));
        }) {}

  campaigns::Identity load() override {
    // A GPU may have to compile the kernels first.
    constexpr Seconds kMostLoadTime{900};
    const Reply reply = sandbox_.call(packed({{"backend", backend_}}), kMostLoadTime);
    if (reply.kind != Reply::Kind::kAnswer)
      throw kernels::DeviceError(StrCat("a worker cannot open the backend. ", reply.text));
    const json answer = unpacked(reply);
    // A worker that is started again must not fall back on the cpu.
    backend_ = answer.at("backend");
    const std::string backend = name_of(backend_.get<Backend>());
    return {
        backend, answer.at("device"),
        StrCat("--backend ", backend, subject_.fault.empty() ? "" : " --fault ", subject_.fault),
        situations()};
  }

  campaigns::Verdict run(const Trial& trial, Seconds timeout) override {
    json request = {{"backend", backend_}};
    if (trial.index) request["index"] = *trial.index;
    if (trial.text) request["text"] = *trial.text;
    const Reply reply = sandbox_.call(packed(request), timeout);
    // A wrong file throws here as it did there, and so is bad input rather than a failure.
    if (reply.kind != Reply::Kind::kAnswer)
      return {.failure = failure_of(history_of(subject_, trial), reply, timeout)};
    const json answer = unpacked(reply);
    campaigns::Verdict verdict{.operations = answer.at("operations"), .marks = answer.at("marks")};
    for (size_t at = 0; at < situations().size(); ++at) {
      if (const int64_t count = answer.at("reached").at(at))
        verdict.reached[situations()[at]] = count;
    }
    if (const auto found = answer.find("failure"); found != answer.end()) {
      verdict.failure = failure_of(history_of(subject_, trial), failure_from(*found));
    }
    return verdict;
  }

  std::string generate(int64_t index) override {
    return to_json_lines(history_of(subject_, {index}));
  }

  std::string mutate(const std::string& history, int64_t index) override {
    return to_json_lines(properties::mutant_of(properties::read_history_text(history),
                                               subject_.seed, index, subject_.features));
  }

  std::string picture(const std::string& history, const std::optional<campaigns::Failure>& failure,
                      Seconds timeout) override {
    const json given =
        failure ? json{failure->invariant, failure->operations, failure->detail} : json();
    const Reply reply = sandbox_.call(
        packed({{"backend", backend_}, {"text", history}, {"picture", given}}), timeout);
    if (reply.kind == Reply::Kind::kAnswer) return unpacked(reply).at("page");
    // A crash or hang that is not shrunk may lie in any operation.
    picture::Film film =
        picture::list_operations(properties::read_history_text(history),
                                 failure ? std::optional(failure_from(given)) : std::nullopt);
    film.subject = subject_name(subject_.fault);
    return to_html(film);
  }

  void shrink(const std::string& history, const campaigns::FailsAfter& fails_after,
              const std::function<bool()>& has_time) override {
    properties::shrink(
        properties::read_history_text(history),
        [&](const History& candidate) { return fails_after(to_json_lines(candidate)); }, has_time);
  }

  void interrupt() override { sandbox_.interrupt(); }

 private:
  static json unpacked(const Reply& reply) {
    json answer = json::from_cbor(reply.text);
    if (answer.contains("no_device"))
      throw kernels::DeviceError(answer.at("no_device").get<std::string>());
    return answer;
  }

  const OwnSubject subject_;
  json backend_ = subject_.backend ? json(*subject_.backend) : json();
  Worker worker_;
  campaigns::Sandbox sandbox_;
};

}  // namespace

std::unique_ptr<campaigns::Target> implementation_target(const OwnSubject& subject) {
  return std::make_unique<ImplementationTarget>(subject);
}

}  // namespace kvproof::cli
