#include <unistd.h>

#include <iostream>

#include "cli/commands.h"

int main(int argc, char** argv) {
  kvproof::cli::Console console{std::cout, std::cerr, isatty(STDERR_FILENO) != 0};
  return static_cast<int>(kvproof::cli::run({argv + 1, argv + argc}, console));
}
