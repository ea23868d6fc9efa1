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

// Until `read` returns false. Lines count from 1, and end in LF, CRLF or CR.
void for_each_line(std::string_view text,
                   const std::function<bool(int64_t number, std::string_view line)>& read);

}  // namespace kvproof::files
