#include "properties/implementation.h"

#include "impl/manager_subject.h"
#include "kernels/layouts.h"

namespace kvproof::properties {

Implementation shipped_implementation() {
  return {[](const Config& config) -> std::unique_ptr<Subject> {
            return std::make_unique<impl::ManagerSubject<impl::SoundRules>>(config);
          },
          kernels::table_layouts};
}

}  // namespace kvproof::properties
