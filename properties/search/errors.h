// What is thrown across a search, besides files::InputError and std::invalid_argument.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>

namespace kvproof::search {

// The search cannot go on, through no fault of the subject's: a device is absent, say.
struct Undecided : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The subject loads, but does nothing that could be checked.
struct Idle : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// An exception of a subject in another language, as its binding throws it to the domain.
struct Raised : std::runtime_error {
  explicit Raised(const std::string& text) : std::runtime_error(text) {}

  std::string type;
  std::string function;  // The subject's innermost, if it has a name.
  std::string place;
  bool is_fatal = false;
};

}  // namespace kvproof::search
