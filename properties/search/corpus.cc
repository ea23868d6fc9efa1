#include "properties/search/corpus.h"

#include <algorithm>
#include <bit>
#include <filesystem>
#include <random>

#include "base/files/saving.h"
#include "base/files/text_input.h"

namespace kvproof::search {

namespace fs = std::filesystem;

std::vector<std::string> files_below(const std::string& folder,
                                     bool (*is_wanted)(const std::string& name)) {
  std::vector<std::string> found;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      // Hidden files are those of editors and archivers, such as macOS's ._ ones.
      if (!name.starts_with('.') && is_wanted(name) && entry.is_regular_file())
        found.push_back(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    throw files::InputError(folder + ": " + error.code().message());
  }
  std::ranges::sort(found);
  return found;
}

bool is_history_file_name(const std::string& name) { return name.ends_with(".jsonl"); }

std::vector<std::string> Corpus::stored_files() const {
  fs::create_directories(folder_);
  return files_below(folder_, is_history_file_name);
}

bool Corpus::learn(const Verdict& verdict) {
  const std::lock_guard lock(mutex_);
  const size_t before = marks_.size();
  marks_.insert(verdict.marks.begin(), verdict.marks.end());
  for (const auto& [situation, count] : verdict.reached) {
    // Twice as often as ever before is new too.
    if (count > 0)
      marks_.insert(std::hash<std::string>()(situation) + std::bit_width<uint64_t>(count));
  }
  return marks_.size() > before;
}

std::string Corpus::save(const std::string& label, const std::string& history) const {
  return files::save_history(folder_, label, history);
}

void Corpus::add_parent(std::string file) {
  const std::lock_guard lock(mutex_);
  parents_.push_back(std::move(file));
}

std::optional<std::string> Corpus::parent(int64_t index) const {
  std::unique_lock lock(mutex_);
  if (parents_.empty()) return {};
  const std::string file = parents_[std::mt19937_64(index)() % parents_.size()];
  lock.unlock();
  try {
    return files::read_text(file);
  } catch (const files::InputError&) {
    return {};
  }
}

}  // namespace kvproof::search
