#include "properties/search/signals.h"

#include <atomic>

namespace kvproof::search {
namespace {

constexpr std::array kSignals = {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ};

std::atomic<const char*> received_name = nullptr;

void receive(int signal) {
  if (signal == SIGPIPE || signal == SIGXFSZ) return;
  received_name = signal == SIGHUP ? "SIGHUP" : signal == SIGINT ? "SIGINT" : "SIGTERM";
}

}  // namespace

StopSignals::StopSignals() {
  struct sigaction action = {};
  action.sa_handler = receive;
  action.sa_flags = SA_RESTART;
  for (size_t at = 0; at < kSignals.size(); ++at) sigaction(kSignals[at], &action, &earlier_[at]);
  // As under nohup.
  if (earlier_[0].sa_handler == SIG_IGN) std::signal(SIGHUP, SIG_IGN);
}

StopSignals::~StopSignals() {
  for (size_t at = 0; at < kSignals.size(); ++at) sigaction(kSignals[at], &earlier_[at], nullptr);
  received_name = nullptr;
}

const char* StopSignals::received() { return received_name; }

}  // namespace kvproof::search
