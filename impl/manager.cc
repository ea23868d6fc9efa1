#include "kvproof/manager.h"

#include <stdexcept>
#include <string>

#include "impl/manager_subject.h"

namespace kvproof {

std::unique_ptr<Subject> make_manager(const Config& config) {
  const absl::Status status = validate(config);
  if (!status.ok()) throw std::invalid_argument(std::string(status.message()));
  return std::make_unique<impl::ManagerSubject<impl::SoundRules>>(config);
}

}  // namespace kvproof
