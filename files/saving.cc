#include "files/saving.h"

#include <absl/strings/str_format.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>

namespace kvproof::files {

void save(const std::filesystem::path& file, std::string_view text) {
  std::error_code error;
  if (file.has_parent_path()) std::filesystem::create_directories(file.parent_path(), error);
  const std::string draft = absl::StrFormat("%s.%08x.part", file.string(), std::random_device()());
  if (!error && !(std::ofstream(draft, std::ios::binary) << text << std::flush)) {
    error.assign(errno, std::generic_category());
  }
  if (!error) std::filesystem::rename(draft, file, error);
  if (!error) return;
  std::error_code ignored;
  std::filesystem::remove(draft, ignored);
  throw std::system_error(error, "cannot write " + file.string());
}

std::string save_history(const std::filesystem::path& folder, std::string_view label,
                         std::string_view text) {
  const auto digest = static_cast<uint32_t>(std::hash<std::string_view>()(text));
  const std::filesystem::path file =
      folder / absl::StrFormat("%s-%08x.jsonl", std::string(label), digest);
  save(file, text);
  return file.string();
}

}  // namespace kvproof::files
