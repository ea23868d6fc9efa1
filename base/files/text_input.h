// Reads a text file as people save it.
#pragma once

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace kvproof::files {

// The user's input is wrong. The message is complete, and its control characters get escaped.
struct InputError : std::runtime_error {
  explicit InputError(const std::string& message);
};

// Without its byte order mark. Throws InputError.
std::string read_text(const std::string& file);

// Both go on until `read` returns false. Lines count from 1, and end in LF, CRLF or CR.
using ReadLine = std::function<bool(int64_t number, std::string_view line)>;
void for_each_line(std::string_view text, const ReadLine& read);
// Holds one line at a time, so the file may have any size. "-" is standard input.
void for_each_line_of_file(const std::string& file, const ReadLine& read);
// For messages.
std::string name_of_input(const std::string& file);

inline constexpr size_t kMostLineBytes = size_t{64} << 20U;

}  // namespace kvproof::files
