#include "properties/histories/kernel_inputs/file.h"

#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>

#include "properties/histories/config_file.h"
#include "properties/histories/kernel_inputs/fields.h"

namespace kvproof::properties {
namespace {

template <class T>
void read_value(const files::Field& field, T& value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::same_as<T, bool>) {
    value = field.boolean();
  } else if constexpr (std::same_as<T, uint64_t>) {
    value = field.bits();
  } else if constexpr (std::integral<T>) {
    value = static_cast<T>(field.integer(Limits::min(), Limits::max()));
  } else if constexpr (std::same_as<T, float>) {
    value = static_cast<float>(field.number(0, Limits::max()));
  } else if constexpr (std::same_as<T, Fp8Format>) {
    value = static_cast<Fp8Format>(field.choice(fp8_format_names()));
  } else if constexpr (requires { value.value; }) {
    read_value(field, value.value);
  } else if constexpr (std::ranges::range<T>) {
    for (const files::Field& item : field.items()) read_value(item, value.emplace_back());
  } else {
    files::Object fields(field);
    for_each_field(value,
                   [&](const char* name, auto& part) { read_value(fields.get(name), part); });
    fields.finish();
  }
}

template <class T>
nlohmann::ordered_json json_of_value(T& value) {
  if constexpr (std::same_as<T, Fp8Format>) {
    return fp8_format_names()[static_cast<size_t>(value)];
  } else if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (requires { value.value; }) {
    return value.value;
  } else if constexpr (std::ranges::range<T>) {
    auto list = nlohmann::ordered_json::array();
    for (auto& item : value) list.push_back(json_of_value(item));
    return list;
  } else {
    nlohmann::ordered_json object;
    for_each_field(value,
                   [&](const char* name, auto& part) { object[name] = json_of_value(part); });
    return object;
  }
}

}  // namespace

KernelInput read_kernel_input(const files::Field& field) {
  std::vector<std::string> names;
  for (const KernelTraits& kernel : kernel_traits()) names.emplace_back(kernel.name);
  files::Object fields(field);
  KernelInput input{static_cast<KernelId>(fields.get("kernel").choice(names))};
  if (has_config(input.kernel)) input.config = read_config(fields.get("config"));
  for_each_field(input, [&](const char* name, auto& part) {
    if (const auto given = fields.find(name)) read_value(*given, part);
  });
  fields.finish();
  if (const std::optional<std::string> flaw = flaw_of(input)) field.fail_below(*flaw);
  return input;
}

nlohmann::ordered_json to_json(KernelInput input) {
  nlohmann::ordered_json object = {{"kernel", traits_of(input.kernel).name}};
  if (has_config(input.kernel)) object["config"] = to_json(input.config);
  KernelInput plain{input.kernel};
  const nlohmann::ordered_json defaults = json_of_value(plain);
  for_each_field(input, [&](const char* name, auto& part) {
    nlohmann::ordered_json value = json_of_value(part);
    if (value != defaults.at(name)) object[name] = std::move(value);
  });
  return object;
}

}  // namespace kvproof::properties
