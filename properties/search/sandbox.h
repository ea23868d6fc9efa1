// The worker of a subject in C++: a forked copy of this process.
//
// A process with threads or a GPU context cannot fork safely. So a keeper is forked at once, while
// there are neither, and it forks every worker.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "properties/search/worker.h"

namespace kvproof::search {

// What `answer` keeps between calls lasts as long as its process. No process outlives the thread
// that calls this. It and the worker throw std::system_error.
std::unique_ptr<Worker> sandbox(const std::function<std::string(const std::string&)>& answer);

}  // namespace kvproof::search
