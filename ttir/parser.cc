#include "ttir/parser.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "ttir/names.h"
#include "ttir/scanner.h"

namespace kvproof::ttir {
namespace {

using Lines = std::vector<SourceLine>;

// Innermost first. A location may name one that is defined further down, so these are read last.
class Locations {
 public:
  void define(const std::string& alias, std::string_view text) { aliases_[alias] = text; }

  Lines lines_of(std::string_view text) {
    Scanner scanner(text);
    Lines all = read(scanner, 0);
    Lines own = all;
    std::erase_if(own, [](const SourceLine& line) {
      return absl::StrContains(line.file, "/triton/language/");
    });
    return own.empty() ? all : own;
  }

 private:
  Lines read(Scanner& in, int depth) {
    if (depth > kMostDepth) in.refuse("locations are nested too deeply");
    if (in.sees("#")) {
      Scanner definition(aliases_[in.word()]);
      return read(definition, depth + 1);
    }
    if (in.takes("callsite(")) {
      Lines lines = read(in, depth + 1);
      in.expect("at");
      std::ranges::move(read(in, depth + 1), std::back_inserter(lines));
      in.expect(")");
      return lines;
    }
    if (in.takes("fused")) {
      if (in.sees("<")) in.bracketed();
      Scanner parts(in.bracketed());
      return read(parts, depth + 1);
    }
    if (!in.sees("\"")) {
      in.takes("unknown");
      return {};
    }
    std::string name = in.string();
    if (in.takes(":")) {
      const auto line = static_cast<int32_t>(integer_of(in.word()));
      while (in.takes(":") || in.takes("to")) in.word();
      return {{std::move(name), line}};
    }
    if (!in.sees("(")) return {};
    Scanner named(in.bracketed());
    return read(named, depth + 1);
  }

  static constexpr int kMostDepth = 500;
  absl::flat_hash_map<std::string, std::string_view> aliases_;
};

Type read_type(Scanner& in) {
  Type type;
  const std::string name = in.word();
  if (!in.is_next('<')) return {.scalar = scalar_named(name)};
  Scanner inner(in.bracketed());
  if (name == "!tt.ptr") {
    const Type pointee = read_type(inner);
    if (!pointee.shape.empty()) throw Unsupported("a block pointer that Triton did not rewrite");
    return {.scalar = pointee.is_pointer ? Scalar{Format::kOther, 64} : pointee.scalar,
            .is_pointer = true};
  }
  if (name != "tensor") return type;
  std::vector<int64_t> shape;
  while (const std::optional<int64_t> size = inner.dimension()) shape.push_back(*size);
  type = read_type(inner);
  type.shape = std::move(shape);
  return type;
}

std::vector<Type> read_types(Scanner& in) {
  if (!in.takes("(")) return {read_type(in)};
  std::vector<Type> types;
  in.list(")", [&] { types.push_back(read_type(in)); });
  return types;
}

void read_attributes(Scanner& in, Op& op) {
  in.list("}", [&] {
    const std::string name = in.sees("\"") ? in.string() : in.word();
    op.attributes[name] = !in.takes("=")  ? ""
                          : in.sees("\"") ? in.string()
                                          : std::string(in.until_comma());
  });
}

// Reads one function.
class FunctionReader {
 public:
  FunctionReader(Scanner& in, Kernel& kernel, std::vector<std::string_view>& locations)
      : in_(in), kernel_(kernel), locations_(locations) {}

  std::vector<BlockId> read_region(OpId parent, int depth) {
    if (depth > kMostDepth) in_.refuse("regions are nested too deeply");
    in_.expect("{");
    std::vector<BlockId> region;
    absl::flat_hash_map<std::string, BlockId> labels;
    const auto block_named = [&](const std::string& label) {
      const auto [known, is_new] = labels.try_emplace(label, std::ssize(kernel_.blocks));
      if (is_new) kernel_.blocks.push_back({.parent = parent});
      return known->second;
    };
    while (!in_.takes("}")) {
      if (in_.sees("^")) {
        region.push_back(block_named(in_.word()));
        if (in_.takes("(")) in_.list(")", [&] { read_argument(region.back()); });
        in_.expect(":");
        continue;
      }
      if (region.empty()) region.push_back(block_named("^bb0"));
      read_op(region.back(), block_named, depth);
    }
    if (labels.size() != region.size()) in_.refuse("a jump names no block");
    return region;
  }

 private:
  ValueId define(const std::string& name, Value value) {
    kernel_.values.push_back(std::move(value));
    return names_[name] = static_cast<ValueId>(kernel_.values.size() - 1);
  }

  void read_argument(BlockId block) {
    const std::string name = in_.word();
    in_.expect(":");
    const auto place = static_cast<int32_t>(kernel_.blocks[block].arguments.size());
    const ValueId value = define(name, {.type = read_type(in_), .block = block, .place = place});
    kernel_.blocks[block].arguments.push_back(value);
    if (in_.takes("loc")) in_.bracketed();
  }

  // "%a:2" stands for "%a#0" and "%a#1".
  std::vector<std::string> read_result_names() {
    std::vector<std::string> names;
    if (!in_.sees("%")) return names;
    in_.list("=", [&] {
      const std::string name = in_.word();
      if (!in_.takes(":")) return names.push_back(name);
      const int64_t count = std::min(integer_of(in_.word()), kMostResults);
      for (int64_t at = 0; at < count; ++at) names.push_back(absl::StrCat(name, "#", at));
    });
    return names;
  }

  void read_op(BlockId block, const auto& block_named, int depth) {
    const std::vector<std::string> result_names = read_result_names();
    const auto id = static_cast<OpId>(kernel_.ops.size());
    kernel_.ops.emplace_back();
    locations_.emplace_back();
    kernel_.blocks[block].ops.push_back(id);

    Op op{.name = in_.string(), .block = block};
    in_.expect("(");
    in_.list(")", [&] {
      const auto known = names_.find(in_.word());
      if (known == names_.end()) in_.refuse("a value is used before it is defined");
      op.operands.push_back(known->second);
    });
    if (in_.takes("[")) in_.list("]", [&] { op.successors.push_back(block_named(in_.word())); });
    if (in_.takes("<{")) {
      read_attributes(in_, op);
      in_.expect(">");
    }
    if (in_.takes("(")) in_.list(")", [&] { op.regions.push_back(read_region(id, depth + 1)); });
    if (in_.takes("{")) read_attributes(in_, op);
    in_.expect(":");
    read_types(in_);
    in_.expect("->");
    const std::vector<Type> types = read_types(in_);
    if (types.size() != result_names.size()) in_.refuse("results and their types differ in number");
    for (int32_t place = 0; place < std::ssize(types); ++place) {
      op.results.push_back(define(result_names[place], {types[place], id, block, place}));
    }
    if (in_.takes("loc")) locations_[id] = in_.bracketed();
    classify(op);
    kernel_.ops[id] = std::move(op);
  }

  static constexpr int kMostDepth = 200;
  static constexpr int64_t kMostResults = 1 << 16;
  Scanner& in_;
  Kernel& kernel_;
  std::vector<std::string_view>& locations_;
  // A name is used again only once its region has ended.
  absl::flat_hash_map<std::string, ValueId> names_;
};

void read_aliases(Scanner& in, Locations& locations) {
  while (in.sees("#")) {
    const std::string alias = in.word();
    in.expect("=");
    in.word();
    locations.define(alias, in.bracketed());
  }
}

}  // namespace

Kernel parse_kernel(std::string_view module) {
  Scanner in(module);
  Locations locations;
  read_aliases(in, locations);
  in.expect("\"builtin.module\"()");
  in.expect("(");
  Scanner functions(in.bracketed(), module);
  in.expect(")");
  if (in.sees("{")) in.bracketed();
  in.expect(": () -> ()");
  if (in.takes("loc")) in.bracketed();
  read_aliases(in, locations);

  Op header;
  functions.expect("\"tt.func\"() <{");
  read_attributes(functions, header);
  functions.expect(">");
  functions.expect("(");
  Kernel kernel{.name = header.text("sym_name")};
  std::vector<std::string_view> places;
  kernel.body = FunctionReader(functions, kernel, places).read_region(kNone, 0);
  for (size_t at = 0; at < places.size(); ++at) {
    kernel.ops[at].lines = locations.lines_of(places[at]);
  }
  const auto is_empty = [](const Block& block) { return block.ops.empty(); };
  if (kernel.body.empty() || std::ranges::any_of(kernel.blocks, is_empty)) {
    throw Unsupported("the IR has a block with no end");
  }
  return kernel;
}

}  // namespace kvproof::ttir
