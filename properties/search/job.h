// One subject that a search runs cases on, in this process or in a worker.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "properties/search/domain.h"
#include "properties/search/known_failures.h"
#include "properties/search/together.h"
#include "properties/search/worker.h"

namespace kvproof::search {

// Its calls throw what the domain throws, whichever process that is in.
class Job {
 public:
  explicit Job(std::shared_ptr<AnyDomain> domain, std::unique_ptr<Worker> worker = nullptr)
      : domain_(std::move(domain)), worker_(std::move(worker)) {}
  // With a forked worker, so this process must have neither threads nor a GPU context yet.
  static Job sandboxed(const std::shared_ptr<AnyDomain>& domain);

  AnyDomain& domain() const { return *domain_; }

  // The first call. A subject that crashes or hangs here throws files::InputError.
  const Profile& load(Seconds timeout);
  // From now on, a case that has other failures too gives one of those.
  void look_past(KnownFailures known) { known_ = std::move(known); }
  Verdict run(const Trial& trial, Seconds timeout);
  // As AnyDomain::run_together. If that costs the worker its life, the cases run one by one.
  std::vector<Verdict> run(const Batch& batch, Seconds timeout);
  // The page names `file`, unless that is empty.
  std::string picture(const std::string& text, const std::optional<Failure>& failure,
                      const std::string& file, Seconds timeout);
  // After a fatal failure in this process, nothing more can be run.
  bool is_lost() const { return is_lost_; }

  // These two are for any thread.
  int64_t operation_under_way() const { return worker_ ? worker_->operation_under_way() : 0; }
  void interrupt() const;

 private:
  Worker::Reply ask(const std::string& request, Seconds timeout);
  Verdict settled(Verdict verdict);
  std::vector<Verdict> blame(const Batch& batch, Failure trouble, Seconds timeout);

  std::shared_ptr<AnyDomain> domain_;
  std::unique_ptr<Worker> worker_;
  std::optional<Profile> profile_;
  KnownFailures known_;
  Seconds load_time_{};
  bool is_loaded_ = false;  // In the worker's present process.
  bool is_lost_ = false;
};

// What a worker does with a request.
std::string answer(AnyDomain& domain, const std::string& request);

}  // namespace kvproof::search
