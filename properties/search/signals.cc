#include "properties/search/signals.h"

#include <atomic>

namespace kvproof::campaigns {
namespace {

constexpr std::array kSignals = {SIGINT, SIGTERM, SIGXFSZ};

std::atomic<const char*> received_name = nullptr;

void receive(int signal) {
  if (signal != SIGXFSZ) received_name = signal == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace

StopSignals::StopSignals() {
  struct sigaction action = {};
  action.sa_handler = receive;
  action.sa_flags = SA_RESTART;
  for (size_t at = 0; at < kSignals.size(); ++at) sigaction(kSignals[at], &action, &earlier_[at]);
}

StopSignals::~StopSignals() {
  for (size_t at = 0; at < kSignals.size(); ++at) sigaction(kSignals[at], &earlier_[at], nullptr);
  received_name = nullptr;
}

const char* StopSignals::received() { return received_name; }

}  // namespace kvproof::campaigns
