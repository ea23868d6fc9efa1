#include "properties/search/job.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <new>
#include <stdexcept>

#include "base/files/text_input.h"
#include "properties/search/errors.h"
#include "properties/search/messages.h"
#include "properties/search/sandbox.h"

namespace kvproof::search {
namespace {

using nlohmann::json;

json result_of(AnyDomain& domain, const json& request) {
  if (request.contains("run")) return domain.run_trial(request.at("run"));
  if (request.contains("batch")) return run_batch(domain, request.at("batch"));
  if (request.contains("film")) {
    return domain.film(request.at("film").get<std::string>(),
                       request.at("failure").get<std::optional<Failure>>(), request.at("title"));
  }
  const Profile profile = domain.load();
  domain.adopt(profile);
  return profile;
}

json result_or_throw(const std::string& bytes) {
  json reply = unpacked(bytes);
  if (reply.contains("result")) return std::move(reply.at("result"));
  const auto text = [&](const char* key) { return reply.at(key).get<std::string>(); };
  if (reply.contains("bad_input")) throw files::InputError(text("bad_input"));
  if (reply.contains("bad_argument")) throw std::invalid_argument(text("bad_argument"));
  throw Undecided(text("undecided"));
}

// A finding's name must be fit for a line of a --known file.
void make_name_plain(Failure& failure) {
  const auto is_special = [](char c) { return c == '#' || c == '"' || absl::ascii_iscntrl(c); };
  for (std::string* text : {&failure.trouble, &failure.place}) {
    std::ranges::replace_if(*text, is_special, ' ');
    absl::RemoveExtraAsciiWhitespace(text);
  }
}

}  // namespace

Job Job::sandboxed(const std::shared_ptr<AnyDomain>& domain) {
  return Job(domain, sandbox([&](const std::string& request) { return answer(*domain, request); }));
}

const Profile& Job::load(Seconds timeout) {
  load_time_ = std::max(timeout, domain_->identity().load_time);
  Profile profile;
  if (worker_) {
    const Worker::Reply reply = worker_->call(packed({{"load", true}}), load_time_);
    if (const auto* failure = std::get_if<Failure>(&reply)) {
      throw files::InputError(
          absl::StrCat(domain_->identity().subject, " cannot be loaded: ", failure->detail));
    }
    profile = result_or_throw(std::get<std::string>(reply));
  } else {
    profile = domain_->load();
  }
  if (profile_ && profile_->backend != profile.backend)
    throw Undecided(absl::StrCat("a new worker cannot open the ", profile_->backend, " backend"));
  domain_->adopt(profile);
  is_loaded_ = true;
  return profile_.emplace(std::move(profile));
}

Worker::Reply Job::ask(const std::string& request, Seconds timeout) {
  if (!is_loaded_) load(load_time_);
  Worker::Reply reply = worker_->call(request, timeout);
  is_loaded_ = std::holds_alternative<std::string>(reply);
  return reply;
}

Verdict Job::run(const Trial& trial, Seconds timeout) {
  Verdict verdict;
  if (!worker_) {
    verdict = domain_->run_trial(trial);
  } else if (Worker::Reply reply = ask(packed({{"run", trial}}), timeout); is_loaded_) {
    verdict = result_or_throw(std::get<std::string>(reply));
  } else {
    verdict.failure = std::get<Failure>(std::move(reply));
    verdict.failure->rule = domain_->identity().trouble_rule;
  }
  return settled(std::move(verdict));
}

std::vector<Verdict> Job::run(const Batch& batch, Seconds timeout) {
  if (batch.trials.size() == 1) return {run(batch.trials[0], timeout)};
  std::vector<Verdict> verdicts;
  if (!worker_) {
    verdicts = run_batch(*domain_, batch);
  } else if (Worker::Reply reply = ask(packed({{"batch", batch}}), timeout); is_loaded_) {
    verdicts = result_or_throw(std::get<std::string>(reply));
  } else {
    return blame(batch, std::get<Failure>(std::move(reply)), timeout);
  }
  verdicts.back() = settled(std::move(verdicts.back()));
  if (worker_ && !is_loaded_) return blame(batch, verdicts.back().failure.value(), timeout);
  return verdicts;
}

std::vector<Verdict> Job::blame(const Batch& batch, Failure trouble, Seconds timeout) {
  std::vector<Verdict> verdicts;
  for (const Trial& trial : batch.trials) {
    if (verdicts.emplace_back(run(trial, timeout)).failure) return verdicts;
  }
  trouble.rule = domain_->identity().trouble_rule;
  trouble.operations = verdicts.back().operations;
  trouble.detail =
      absl::StrCat("of ", verdicts.size(),
                   " that ran together and each pass alone, this is the last: ", trouble.detail);
  make_name_plain(trouble);
  verdicts.back().failure = std::move(trouble);
  return verdicts;
}

Verdict Job::settled(Verdict verdict) {
  if (!verdict.failure) return verdict;
  Failure& failure = *verdict.failure;
  make_name_plain(failure);
  for (Failure& further : std::exchange(verdict.further_failures, {})) {
    make_name_plain(further);
    if (known_.contains(failure) && !known_.contains(further)) failure = std::move(further);
  }
  is_lost_ = failure.is_fatal && !worker_;
  if (failure.is_fatal && worker_) {
    is_loaded_ = false;
    if (const std::string log = worker_->restart(); !log.empty()) failure.detail += "\n  " + log;
  }
  return verdict;
}

std::string Job::picture(const std::string& text, const std::optional<Failure>& failure,
                         const std::string& file, Seconds timeout) {
  const std::string title = (file.empty() ? "" : file + ", on ") + domain_->identity().subject;
  if (domain_->identity().has_film && !is_lost_) {
    if (!worker_) return domain_->film(text, failure, title);
    const Worker::Reply reply =
        ask(packed({{"film", text}, {"failure", failure}, {"title", title}}), timeout);
    if (is_loaded_) return result_or_throw(std::get<std::string>(reply));
  }
  return domain_->outline(text, failure, title);
}

void Job::interrupt() const {
  if (worker_) worker_->interrupt();
}

std::string answer(AnyDomain& domain, const std::string& request) {
  try {
    return packed({{"result", result_of(domain, unpacked(request))}});
  } catch (const files::InputError& error) {
    return packed({{"bad_input", error.what()}});
  } catch (const std::invalid_argument& error) {
    return packed({{"bad_argument", error.what()}});
  } catch (const Undecided& error) {
    return packed({{"undecided", error.what()}});
  } catch (const std::bad_alloc&) {
    return packed({{"undecided", "out of host memory"}});
  }
}

}  // namespace kvproof::search
