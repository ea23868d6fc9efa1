// The views that the checks compare: the subject's before and after an operation, and the model's.
// Outside a sweep they have only the requests.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "impl/manager_subject.h"
#include "model/cache.h"

namespace kvproof::properties {

class ModelView {
 public:
  // Is called after each operation. Returns whether that changed who has which block.
  bool follow(const model::Cache& cache);
  void set_whole(const model::Cache& cache, bool is_whole);

  const CacheView& view() const { return view_; }

 private:
  CacheView view_;
  CacheView hidden_;  // Has the tree while the view does not.
  bool is_whole_ = false;
  RequestView scratch_;
  int64_t clock_ = 0;
  int64_t edition_ = 0;
  int64_t tree_edition_ = 0;
};

class SubjectViews {
 public:
  // The subject must outlive it.
  explicit SubjectViews(Subject& subject);

  // Otherwise every operation is a sweep.
  bool can_be_partial() const { return large_ != nullptr; }
  bool is_whole() const { return is_whole_; }

  // These two are called before and after each operation.
  void prepare(bool is_sweep, bool moves_blocks);
  void follow();
  // Makes the next sweep look at the tree before its operation too.
  void distrust() { last_swept_.reset(); }

  // Whoever keeps one of these may rely only on its requests.
  const std::shared_ptr<CacheView>& before() const { return before_; }
  const std::shared_ptr<CacheView>& after() const { return after_; }

 private:
  Subject& subject_;
  impl::LargeSubject* large_ = dynamic_cast<impl::LargeSubject*>(&subject_);
  std::shared_ptr<CacheView> before_;
  std::shared_ptr<CacheView> after_;
  bool is_whole_ = true;
  // The tree and the pools of the last sweep, while no operation should have changed them.
  std::optional<CacheView> last_swept_;
};

}  // namespace kvproof::properties
