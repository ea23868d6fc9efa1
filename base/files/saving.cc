#include "base/files/saving.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <system_error>

namespace kvproof::files {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kMode = 0666;

std::error_code last_error() { return {errno, std::generic_category()}; }

// Some file systems report a full disk only when asked to sync.
std::error_code write_whole(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written < 0) return last_error();
    text.remove_prefix(written);
  }
  return fdatasync(descriptor) == 0 ? std::error_code() : last_error();
}

// The file gets its name only when it is whole, so that not even SIGKILL leaves a part of one.
bool write_unnamed(const fs::path& draft, std::string_view text) {
  const fs::path folder = draft.has_parent_path() ? draft.parent_path() : ".";
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kMode);
  if (descriptor < 0) return false;
  const absl::Cleanup closing = [&] { close(descriptor); };
  return !write_whole(descriptor, text) &&
         linkat(AT_FDCWD, absl::StrCat("/proc/self/fd/", descriptor).c_str(), AT_FDCWD,
                draft.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

// NFS, which clusters share their folders by, has no unnamed files.
std::error_code write_named(const fs::path& draft, std::string_view text) {
  const int descriptor = open(draft.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, kMode);
  if (descriptor < 0) return last_error();
  const absl::Cleanup closing = [&] { close(descriptor); };
  return write_whole(descriptor, text);
}

}  // namespace

void save(const fs::path& given, std::string_view text) {
  std::error_code absent;
  // A pipe or a device is written to, and a link followed. Neither is replaced.
  if (fs::is_other(given, absent)) {
    if (!(std::ofstream(given, std::ios::binary) << text << std::flush))
      throw std::system_error(last_error(), "cannot write " + given.string());
    return;
  }
  const fs::path target = fs::canonical(given, absent);
  const fs::path& file = absent ? given : target;
  std::error_code error;
  if (file.has_parent_path()) fs::create_directories(file.parent_path(), error);
  const std::string draft = absl::StrFormat("%s.%08x.part", file.string(), std::random_device()());
  if (!error && !write_unnamed(draft, text)) error = write_named(draft, text);
  if (!error) fs::rename(draft, file, error);
  if (!error) return;
  std::error_code ignored;
  fs::remove(draft, ignored);
  throw std::system_error(error, "cannot write " + given.string());
}

std::string save_history(const fs::path& folder, std::string_view label, std::string_view text) {
  const fs::path file = history_path(folder, label, text);
  save(file, text);
  return file.string();
}

fs::path history_path(const fs::path& folder, std::string_view label, std::string_view text) {
  const auto digest = static_cast<uint32_t>(std::hash<std::string_view>()(text));
  return folder / absl::StrFormat("%s-%08x.jsonl", std::string(label), digest);
}

}  // namespace kvproof::files
