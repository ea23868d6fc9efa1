// A whole engine, as it is deployed, as a subject of the search.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "properties/engine/serving/history.h"
#include "properties/search/domain.h"

namespace kvproof::engines {

struct Subject {
  std::string engine;  // As in "vllm".
  std::string name;
  Deployment deployment;
  std::vector<std::string> replay_flags;
  // Starts it, and returns its Declaration as JSON.
  std::function<std::string()> load;
  // Calls `serve` on an engine with the history's sizes that has seen no other.
  std::function<search::Verdict(const std::string& history_text)> run;
};

std::shared_ptr<search::AnyDomain> engine_domain(Subject subject);

}  // namespace kvproof::engines
