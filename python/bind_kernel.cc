#include <absl/strings/str_cat.h>

#include <stdexcept>

#include "properties/kernel/domain.h"
#include "properties/search/library.h"
#include "python/bindings.h"

namespace kvproof::python {
namespace {

using absl::StrCat;
using contracts::Bytes;
using contracts::Case;
using contracts::Observation;

class ConventionsReader {
 public:
  explicit ConventionsReader(nb::handle fields) : fields_(fields) {}

  template <class Value>
  void take(const char* name, Value& value) const {
    if (!nb::try_cast(fields_[name], value)) refuse(name, "");
  }

  void take(const char* name, Dtype& dtype) const {
    std::vector<std::string> names;
    for (int at = 0; at <= static_cast<int>(Dtype::kFloat32); ++at) {
      names.emplace_back(name_of(static_cast<Dtype>(at)));
    }
    take(name, dtype, names);
  }

  template <class Enum>
  void take(const char* name, Enum& value, const std::vector<std::string>& names) const {
    std::string text;
    take(name, text);
    const auto found = std::ranges::find(names, text);
    if (found == names.end())
      refuse(name, StrCat("; kvproof knows ", nb::repr(nb::cast(names)).c_str()));
    value = static_cast<Enum>(found - names.begin());
  }

 private:
  [[noreturn]] void refuse(const char* name, const std::string& advice) const {
    throw std::invalid_argument(
        StrCat("conventions: ", name, " cannot be ", nb::repr(fields_[name]).c_str(), advice));
  }

  nb::handle fields_;
};

Conventions conventions_of(const nb::dict& fields) {
  const ConventionsReader reader(fields);
  Conventions all;
  reader.take("pad_slot", all.pad_slot);
  reader.take("null_block", all.null_block);
  reader.take("index_dtype", all.index_dtype);
  reader.take("position_dtype", all.position_dtype);
  reader.take("slot_dtype", all.slot_dtype);
  reader.take("kv_dtype", all.kv_dtype);
  int format = 0;
  reader.take("fp8_format", format, {"e4m3fn", "e4m3fnuz", "e5m2"});
  all.fp8_format = format == 1 ? Fp8Format::kE4m3fnuz : Fp8Format::kE4m3fn;
  all.fp8_e5m2 = format == 2;
  reader.take("fp8_limit", all.fp8_limit);
  reader.take("heads_first", all.heads_first);
  reader.take("joint_kv", all.joint_kv);
  reader.take("page_layout", all.page_layout, {"linear", "tiled"});
  for (const contracts::Choice& choice : contracts::choices()) {
    reader.take(choice.name, all.*choice.list);
  }
  reader.take("empty_rows", all.empty_rows);
  reader.take("padded_tokens", all.padded_tokens);
  reader.take("padded_strides", all.padded_strides);
  reader.take("stale_cells", all.stale_cells);
  reader.take("unowned_nans", all.unowned_nans);
  reader.take("unaligned_chunks", all.unaligned_chunks);
  reader.take("indirect_rows", all.indirect_rows);
  reader.take("max_model_len", all.max_model_len);
  reader.take("max_step_tokens", all.max_step_tokens);
  reader.take("max_slots", all.max_slots);
  reader.take("max_cache_bytes", all.max_cache_bytes);
  reader.take("decode_only", all.decode_only);
  reader.take("zeroed_states", all.zeroed_states);
  reader.take("packed_kv", all.packed_kv);
  reader.take("inner_strides", all.inner_strides);
  reader.take("flat_slots", all.flat_slots);
  reader.take("padded_keys", all.padded_keys);
  reader.take("keeps_slot_zero", all.keeps_slot_zero);
  reader.take("fp8_overflow", all.fp8_overflow);
  reader.take("pools", all.pools);
  reader.take("inputs", all.inputs);
  reader.take("outputs", all.outputs);
  return all;
}

nb::bytes to_python(const Bytes& bytes) { return nb::bytes(bytes.data(), bytes.size()); }

// With the classes of _kernel/harness.py. Only a reproducer needs the expectations.
nb::object to_python(const Case& one, bool with_expectations) {
  const nb::module_ harness = nb::module_::import_("kvproof._kernel.harness");
  nb::list memories;
  for (const contracts::Memory& memory : one.memories) {
    nb::list views;
    nb::list segments;
    nb::list leeways;
    nb::list unordered;
    nb::list free;
    nb::list echoes;
    for (const contracts::View& view : one.views) {
      if (&one.memories[view.memory] != &memory) continue;
      constexpr const char* kRoles[] = {"input", "output", "in place"};
      views.append(harness.attr("View")(
          view.name, view.is_optional ? "optional" : kRoles[static_cast<int>(view.role)],
          name_of(view.dtype), view.shape, view.strides, view.offset));
    }
    for (const auto& [offset, before, after] : memory.segments) {
      const bool changes = with_expectations && after != before;
      segments.append(harness.attr("Segment")(offset, to_python(before),
                                              changes ? nb::object(to_python(after)) : nb::none()));
    }
    if (with_expectations) {
      for (const auto& [offset, dtype, least, most] : memory.leeways) {
        leeways.append(nb::make_tuple(offset, name_of(dtype), least, most));
      }
      for (const auto& [offset, bytes] : memory.unordered) {
        unordered.append(nb::make_tuple(offset, bytes));
      }
      for (const auto& [offset, bytes] : memory.free) free.append(nb::make_tuple(offset, bytes));
      for (const auto& [key, offset, bytes] : memory.echoes) {
        echoes.append(nb::make_tuple(key, offset, bytes));
      }
    }
    memories.append(
        harness.attr("Memory")(views, memory.bytes, segments, leeways, unordered, free, echoes));
  }
  return harness.attr("Case")(one.numbers, memories);
}

// Of an Outcome of _kernel/outcome.py.
Observation observation_of(const nb::object& outcome) {
  const auto failure = [&](const char* name) -> std::optional<search::Failure> {
    const nb::object pair = outcome.attr(name);
    if (pair.is_none()) return {};
    return failure_of(pair[1], nb::cast<std::string>(pair[0]));
  };
  Observation observation{
      .trouble = failure("trouble"),
      .declined = nb::cast<std::string>(outcome.attr("declined")),
      .checked_launches = nb::cast<int64_t>(outcome.attr("checked_launches")),
      .unchecked_launches = nb::cast<search::Counts>(outcome.attr("unchecked_launches")),
      .hazard = failure("hazard")};
  for (std::string& name : nb::cast<std::vector<std::string>>(outcome.attr("asked")))
    observation.asked.insert(std::move(name));
  for (const auto& segments :
       nb::cast<std::vector<std::vector<nb::bytes>>>(outcome.attr("segments"))) {
    std::vector<Bytes>& found = observation.segments.emplace_back();
    for (const nb::bytes& bytes : segments) {
      const auto* first = static_cast<const uint8_t*>(bytes.data());
      found.emplace_back(first, first + bytes.size());
    }
  }
  return observation;
}

// As os.fork, without its warning about threads: a fork that hangs is ended.
pid_t fork_python() {
  PyOS_BeforeFork();
  const pid_t child = fork();
  child == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
  return child;
}

// Of a Kernel of _kernel/check.py.
contracts::KernelSubject kernel_of(const nb::object& subject) {
  const auto name = nb::cast<std::string>(subject.attr("name"));
  contracts::KernelSubject kernel{
      .contract = nb::cast<std::string>(subject.attr("contract")),
      .name = name,
      .conventions = conventions_of(nb::cast<nb::dict>(subject.attr("fields"))),
      .run =
          [=](const Case& one) {
            return observation_of(subject.attr("run")(to_python(one, false), one.is_enlarged));
          },
      .load =
          [=] { return search::Profile{"python", nb::cast<std::string>(subject.attr("load")())}; },
      .poisoned_zones = nb::cast<bool>(subject.attr("has_zones")),
      .detectors = nb::cast<std::string>(subject.attr("detector_words")),
      .settings = settings_of(subject),
      .replay_flags = replay_flags_of(subject),
      .writer_of =
          [=](contracts::Byte byte) {
            return nb::cast<std::string>(subject.attr("writer_of")(byte.memory, byte.offset));
          },
      .enlarges_pools = nb::cast<bool>(subject.attr("enlarges_pools")),
      .adds_windows = nb::cast<bool>(subject.attr("adds_windows")),
      .adds_page_sizes = nb::cast<bool>(subject.attr("adds_page_sizes")),
      .fork = fork_python};
  if (!nb::cast<bool>(subject.attr("is_watched"))) return kernel;
  kernel.run_guarded = [=](const Case& one, bool guard_before, contracts::GuardWatch& watch) {
    const auto add = [&watch](uintptr_t address, int64_t bytes) { watch.add(address, bytes); };
    subject.attr("run_guarded")(to_python(one, false), guard_before, nb::cpp_function(add));
  };
  return kernel;
}

}  // namespace

void bind_kernel(nb::module_& module) {
  module.def("kernel_domain", [](const nb::object& subject) {
    return BoundDomain{contracts::kernel_domain(kernel_of(subject))};
  });
  module.def("failing_cases", [](const nb::object& subject, const search::Conclusion& conclusion) {
    const search::Finding& finding = conclusion.finding.value();
    nb::list cases;
    for (const Case& one : failing_calls(kernel_of(subject), finding.history, finding.failure))
      cases.append(to_python(one, true));
    return cases;
  });
}

}  // namespace kvproof::python
