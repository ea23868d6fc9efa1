// The base of managers with one mistake each, for which the shipped code has no rule to change.
// Each wraps the sound one, and alters an operation, its commands or the state around it.
#pragma once

#include <vector>

#include "impl/manager_subject.h"

namespace kvproof::properties {

class Wrapper : public impl::ManagerSubject<impl::SoundRules> {
 public:
  using ManagerSubject::ManagerSubject;

 protected:
  struct Droppable {
    impl::Handle handle;
    impl::BlockPool::Block block;
  };

  Result apply_soundly(const Operation& operation) { return ManagerSubject::apply(operation); }

  // Null unless the operation is an `Op` on an open request.
  template <class Op>
  impl::Request* target_of(const Operation& operation) {
    const Op* op = std::get_if<Op>(&operation);
    if (op == nullptr || !state().rows.contains(op->request.value)) return nullptr;
    return &state().requests[state().rows.at(op->request.value)];
  }

  // Null unless the operation is a probe or a create.
  static Probe* lookup_of(Operation& operation) {
    auto* create = std::get_if<Create>(&operation);
    return create != nullptr ? &create->match : std::get_if<Probe>(&operation);
  }

  // For two lookups that have one key.
  void keep_longer(Probe& probe, const Probe& other) {
    if (apply_soundly(other).hit_tokens > apply_soundly(probe).hit_tokens) probe = other;
  }

  // Those on the device.
  std::vector<Droppable> droppable_blocks() {
    std::vector<Droppable> all;
    for (const impl::BlockPool& pool : state().store.pools()) {
      for (impl::Handle handle{0}; handle.value < pool.handle_count(); ++handle.value) {
        const impl::BlockPool::Block& block = pool[handle];
        if (block.is_queued() && block.tier == Tier::kDevice) all.push_back({handle, block});
      }
    }
    return all;
  }
};

}  // namespace kvproof::properties
