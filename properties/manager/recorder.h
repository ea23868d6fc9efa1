// Films a manager from outside: the tables that it gave, and what its blocks hold.
#pragma once

#include "properties/manager/story.h"
#include "properties/picture/film.h"

namespace kvproof::managers {

class Recorder {
 public:
  Recorder(const Declaration& declaration, const Limits& limits);

  void show_row(const Row& row, const Worker::Placement& placement);
  void forget(const Live& live);
  // Calls no method of the manager's, which may be broken by now.
  void show_pools(Worker& worker);
  // Of an operation from 1, or of the end at 0.
  void end_frame(const Story& story, int64_t operation);

  picture::Film film;

 private:
  const Declaration& declaration_;
  picture::Changes changes_;
  int64_t frames_ = 0;
};

}  // namespace kvproof::managers
