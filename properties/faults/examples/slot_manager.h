// A small manager for one SSM group, with no tree. Each request runs in a slot, which keeps its
// tokens and a checkpoint of the state after each step. Checkpoints are known by position alone.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <vector>

#include "kvproof/check_manager.h"

namespace kvproof::properties {

class SlotManager : public managers::ManagerAdapter {
 public:
  using Request = managers::Request;

  explicit SlotManager(const managers::Limits& limits);

  managers::Declaration declaration() const override;
  std::optional<int32_t> admit(const Request& request) override;
  bool extend(const Request& request, int32_t end) override;
  managers::States states(const Request& request, int32_t group, int32_t end) override;
  void commit(const Request& request) override;
  void free(const Request& request, managers::Ending ending) override;
  std::vector<std::vector<int32_t>> tables(const Request& request) override;
  int64_t free_blocks(int32_t pool) override;

 protected:
  using Checkpoints = std::map<int32_t, int32_t>;  // The block with the state after so many tokens.

  // Lets others start from the state that the request's step leaves at `end`.
  void publish(const Request& request, int32_t end);
  // The slot goes on differently after `length` tokens.
  virtual void rewind(Checkpoints& checkpoints, int32_t length) const;

 private:
  static constexpr int32_t kNoState = -1;

  struct Slot {
    std::vector<Token> tokens;
    Checkpoints checkpoints;
    std::optional<int64_t> request;
    int32_t state = kNoState;
    int32_t next_state = kNoState;  // While a step is scheduled.
  };

  Slot& slot_of(const Request& request);
  std::set<int32_t> held_blocks() const;
  int32_t allocate();

  int32_t num_blocks_;
  int32_t next_block_ = 0;
  std::vector<Slot> slots_;
};

}  // namespace kvproof::properties
