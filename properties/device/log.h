// What a device has been asked to do, in words: for a finding, and for its picture.
#pragma once

#include <string>
#include <vector>

#include "properties/device/allocations.h"
#include "properties/search/failure.h"

namespace kvproof::device {

inline constexpr char kOrdersItsAccesses[] = "DEVICE-1";
inline constexpr char kOutlivesItsWork[] = "DEVICE-2";
inline constexpr char kCopiesInside[] = "DEVICE-3";

// Where the subject asks for some work.
struct Label {
  std::string what;  // As in "an upload".
  std::string function;
  std::string file;
  int64_t line = 0;
};

struct Finding {
  search::Failure failure;
  int64_t turn = 0;
  Address address = 0;
  std::vector<Deed> blamed;
};

class Log {
 public:
  StreamId add_stream(std::string name);
  LabelId add_label(Label label);
  const std::string& what(LabelId label) const { return labels_.at(label).what; }

  // One that stands alone gets its own place in the picture.
  void note_queued(const Deed& deed, bool stands_alone);
  void note_done(const Mark& done, int64_t turn);
  // Only the first finding of each name is kept.
  void note(const Clash& clash);
  void note_stray_copy(const Deed& deed, Extent extent);
  void clear();

  const std::vector<Finding>& findings() const { return findings_; }
  // Up to and with that turn.
  std::vector<search::Timeline::Work> works(int64_t last_turn,
                                            const std::vector<Deed>& blamed) const;

 private:
  struct Entry {
    Deed deed;
    bool stands_alone;
    int64_t done_turn = -1;
  };

  std::string actor(StreamId stream) const;
  std::string name(const Deed& deed) const;
  std::string words(const Deed& deed, Act act) const;
  bool is_new(const char* rule, const std::string& place) const;

  std::vector<std::string> streams_;
  std::vector<Label> labels_;
  std::vector<Entry> entries_;
  std::vector<size_t> in_flight_;
  std::vector<Finding> findings_;
};

}  // namespace kvproof::device
