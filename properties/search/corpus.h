// The cases that are worth running again: a folder of files, each named by its text, so that
// campaigns can share it and a copy merges two.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "properties/search/verdict.h"

namespace kvproof::search {

// The files at or below a folder whose names pass, sorted. Throws files::InputError.
std::vector<std::string> files_below(const std::string& folder,
                                     bool (*is_wanted)(const std::string& name));
bool is_history_file_name(const std::string& name);

// Any thread may call it. It keeps no history in memory.
class Corpus {
 public:
  explicit Corpus(std::string folder) : folder_(std::move(folder)) {}

  // Failures come first, as their names start with capitals.
  std::vector<std::string> stored_files() const;
  // Whether the verdict has something that none before it had.
  bool learn(const Verdict& verdict);
  // Throws std::system_error.
  std::string save(const std::string& label, const std::string& history) const;
  void add_parent(std::string file);
  // The text of one to mutate. None if there is no parent, or its file has been removed.
  std::optional<std::string> parent(int64_t index) const;

 private:
  const std::string folder_;
  mutable std::mutex mutex_;
  std::unordered_set<uint64_t> marks_;
  std::vector<std::string> parents_;
};

}  // namespace kvproof::search
