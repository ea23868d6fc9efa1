#include "ttir/names.h"

#include <absl/strings/numbers.h>

#include <array>
#include <map>

namespace kvproof::ttir {
namespace {

const std::map<std::string, Code>& codes() {
  using enum Code;
  static const std::map<std::string, Code> all = {{"arith.constant", kConstant},
                                                  {"arith.select", kSelect},
                                                  {"tt.get_program_id", kProgramId},
                                                  {"tt.get_num_programs", kProgramCount},
                                                  {"tt.make_range", kRange},
                                                  {"tt.splat", kSplat},
                                                  {"tt.unsplat", kUnsplat},
                                                  {"tt.expand_dims", kExpandDims},
                                                  {"tt.broadcast", kBroadcast},
                                                  {"tt.reshape", kReshape},
                                                  {"tt.trans", kTranspose},
                                                  {"tt.join", kJoin},
                                                  {"tt.split", kSplit},
                                                  {"tt.cat", kConcatenate},
                                                  {"tt.gather", kGather},
                                                  {"tt.reduce", kReduce},
                                                  {"tt.scan", kScan},
                                                  {"tt.bitcast", kBitcast},
                                                  {"arith.bitcast", kBitcast},
                                                  {"tt.addptr", kAddPointer},
                                                  {"tt.int_to_ptr", kIntegerToPointer},
                                                  {"tt.ptr_to_int", kPointerToInteger},
                                                  {"tt.load", kLoad},
                                                  {"tt.store", kStore},
                                                  {"tt.atomic_rmw", kAtomic},
                                                  {"tt.atomic_cas", kCompareAndSwap},
                                                  {"gpu.barrier", kBarrier},
                                                  {"ttg.barrier", kBarrier},
                                                  {"tt.assert", kAssert},
                                                  {"scf.for", kFor},
                                                  {"scf.while", kWhile},
                                                  {"scf.if", kIf},
                                                  {"scf.condition", kCondition},
                                                  {"scf.yield", kYield},
                                                  {"tt.reduce.return", kYield},
                                                  {"tt.scan.return", kYield},
                                                  {"cf.br", kJump},
                                                  {"cf.cond_br", kBranch},
                                                  {"tt.return", kReturn}};
  return all;
}

const std::map<std::string, IntegerOp>& integer_ops() {
  using enum IntegerOp;
  static const std::map<std::string, IntegerOp> all = {{"arith.addi", kAdd},
                                                       {"arith.subi", kSubtract},
                                                       {"arith.muli", kMultiply},
                                                       {"arith.shli", kShiftLeft},
                                                       {"arith.trunci", kTruncate},
                                                       {"arith.andi", kAnd},
                                                       {"arith.ori", kOr},
                                                       {"arith.xori", kXor},
                                                       {"arith.extsi", kExtendSigned},
                                                       {"math.absi", kAbsolute},
                                                       {"arith.divsi", kDivideSigned},
                                                       {"arith.remsi", kRemainderSigned},
                                                       {"arith.shrsi", kShiftRightSigned},
                                                       {"arith.minsi", kMinSigned},
                                                       {"arith.maxsi", kMaxSigned},
                                                       {"arith.extui", kExtendUnsigned},
                                                       {"arith.divui", kDivideUnsigned},
                                                       {"arith.remui", kRemainderUnsigned},
                                                       {"arith.shrui", kShiftRightUnsigned},
                                                       {"arith.minui", kMinUnsigned},
                                                       {"arith.maxui", kMaxUnsigned},
                                                       {"tt.mulhiui", kMultiplyHigh}};
  return all;
}

IntegerOp comparison_of(const Op& op) {
  using enum IntegerOp;
  // In the order of MLIR's CmpIPredicate.
  constexpr std::array kAll = {kEqual,           kNotEqual,       kLessSigned,   kAtMostSigned,
                               kGreaterSigned,   kAtLeastSigned,  kLessUnsigned, kAtMostUnsigned,
                               kGreaterUnsigned, kAtLeastUnsigned};
  const int64_t predicate = op.number("predicate");
  if (predicate < 0 || predicate >= std::ssize(kAll)) throw Unsupported("an unknown comparison");
  return kAll[predicate];
}

}  // namespace

void classify(Op& op) {
  if (op.name == "arith.cmpi" || integer_ops().contains(op.name)) {
    op.code = Code::kInteger;
    op.integer_op = op.name == "arith.cmpi" ? comparison_of(op) : integer_ops().at(op.name);
  } else if (codes().contains(op.name)) {
    op.code = codes().at(op.name);
  }
}

Scalar scalar_named(const std::string& name) {
  using enum Format;
  static const std::map<std::string, Scalar> floats = {
      {"f64", {kFloat64, 64}},   {"f32", {kFloat32, 32}},       {"f16", {kFloat16, 16}},
      {"bf16", {kBFloat16, 16}}, {"f8E4M3FN", {kE4M3FN, 8}},    {"f8E4M3FNUZ", {kE4M3FNUZ, 8}},
      {"f8E5M2", {kE5M2, 8}},    {"f8E5M2FNUZ", {kE5M2FNUZ, 8}}};
  if (floats.contains(name)) return floats.at(name);
  int32_t bits = 0;
  const bool is_integer = name.starts_with('i') && absl::SimpleAtoi(name.substr(1), &bits);
  return is_integer && bits >= 1 && bits <= 64 ? Scalar{kInteger, bits} : Scalar{};
}

}  // namespace kvproof::ttir
