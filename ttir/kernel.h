// A Triton kernel as plain data: the operations of its IR, with every call inlined. Values,
// operations and blocks name each other by their place in the kernel's three lists.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ttir/integers.h"

namespace kvproof::ttir {

using ValueId = int32_t;
using OpId = int32_t;
using BlockId = int32_t;
inline constexpr int32_t kNone = -1;

// The kernel has something that kvproof cannot read, run or reason about.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Format : uint8_t {
  kInteger,
  kFloat64,
  kFloat32,
  kFloat16,
  kBFloat16,
  kE4M3FN,
  kE4M3FNUZ,
  kE5M2,
  kE5M2FNUZ,
  kOther,
};

struct Scalar {
  Format format = Format::kOther;
  int32_t bits = 8;

  int32_t bytes() const { return (bits + 7) / 8; }
  friend bool operator==(const Scalar&, const Scalar&) = default;
};

struct Type {
  Scalar scalar;  // Of a pointer: what it points to.
  bool is_pointer = false;
  std::vector<int64_t> shape;  // Empty for a single value.

  bool is_integer() const { return !is_pointer && scalar.format == Format::kInteger; }
  int64_t lanes() const;
};

struct Value {
  Type type;
  OpId op = kNone;        // The one whose result it is, or none for a block's argument.
  BlockId block = kNone;  // Where it is defined.
  int32_t place = 0;      // Among those results or arguments.
};

// The operations that decide where a kernel reads and writes. The rest are told apart by name.
enum class Code : uint8_t {
  kConstant,
  kInteger,  // With an IntegerOp.
  kSelect,
  kProgramId,
  kProgramCount,
  kRange,
  kSplat,
  kUnsplat,
  kExpandDims,
  kBroadcast,
  kReshape,
  kTranspose,
  kJoin,
  kSplit,
  kConcatenate,
  kGather,
  kReduce,
  kScan,
  kBitcast,
  kAddPointer,
  kIntegerToPointer,
  kPointerToInteger,
  kLoad,
  kStore,
  kAtomic,
  kCompareAndSwap,
  kBarrier,
  kAssert,
  kFor,
  kWhile,
  kIf,
  kCondition,
  kYield,  // Also ends the body of a reduction or scan.
  kJump,
  kBranch,
  kReturn,
  kOther,
};

struct SourceLine {
  std::string file;
  int32_t line = 0;

  friend bool operator==(const SourceLine&, const SourceLine&) = default;
};

struct Op {
  Code code = Code::kOther;
  IntegerOp integer_op = IntegerOp::kAdd;
  std::string name;  // As in "arith.addf".
  std::vector<ValueId> operands;
  std::vector<ValueId> results;
  std::vector<std::vector<BlockId>> regions;
  std::vector<BlockId> successors;
  // As the IR writes them, but that a string has lost its quotes and escapes.
  std::map<std::string, std::string, std::less<>> attributes;
  BlockId block = kNone;
  // The user's own line, and then those that called it. Triton's library is left out.
  std::vector<SourceLine> lines;

  bool has(std::string_view attribute) const { return attributes.contains(attribute); }
  // These throw Unsupported if the attribute is absent or of another form.
  const std::string& text(std::string_view attribute) const;
  int64_t number(std::string_view attribute) const;  // A truth value is 0 or 1.
  std::vector<int64_t> numbers(std::string_view attribute) const;
  // Of a constant: as written, one for all lanes or one for each.
  std::vector<std::string> literals() const;

  bool is_access() const { return code >= Code::kLoad && code <= Code::kCompareAndSwap; }
  bool writes() const { return is_access() && code != Code::kLoad; }
  // Of an access. Its pointer is the first operand.
  std::optional<ValueId> mask() const;
};

struct Block {
  std::vector<ValueId> arguments;
  std::vector<OpId> ops;
  OpId parent = kNone;  // None in the kernel's own body.
};

struct Kernel {
  std::string name;
  std::vector<Value> values;
  std::vector<Op> ops;  // In the order of the text, so an operation comes before those inside it.
  std::vector<Block> blocks;
  std::vector<BlockId> body;  // It starts at the first, whose arguments are the kernel's.

  const std::vector<ValueId>& parameters() const { return blocks[body.front()].arguments; }
  const Type& type(ValueId value) const { return values[value].type; }
  // The one that ends a block.
  const Op& last_op(BlockId block) const { return ops[blocks[block].ops.back()]; }
  // Whether a block is in one of the regions of `op`, at any depth.
  bool is_inside(BlockId block, OpId op) const;
  // Whether jumps lead from one block of the body to another, or they are the same.
  bool can_jump(BlockId from, BlockId to) const;
  // What a jump or branch passes to one of its successors.
  std::vector<ValueId> passed(const Op& jump, size_t successor) const;
};

// Of a literal that is a whole number, a truth value or hexadecimal.
int64_t integer_of(std::string_view literal);
// As in "kernel.py:12".
std::string short_place(const Op& op);

}  // namespace kvproof::ttir
