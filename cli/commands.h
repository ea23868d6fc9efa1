// The commands of the program, apart from the parsing of their flags.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <vector>

#include "kernels/device.h"
#include "properties/engine/serving/history.h"
#include "properties/search/job.h"
#include "properties/search/progress.h"
#include "properties/search/report.h"
#include "properties/search/settings.h"

namespace kvproof::cli {

enum class Exit : uint8_t { kHolds = 0, kViolation = 1, kBadInput = 2, kUndecided = 3 };

struct Model;

// Said of a layout from --model that may differ from vLLM's.
struct Guess {
  std::string why;
  std::string command;  // It asks vLLM.
};

struct Console {
  std::ostream& results;
  std::ostream& notes;
  bool shows_progress = false;  // Whether `notes` is a terminal.
  std::optional<Guess> guess;   // It goes into any JSON that is printed.

  search::Progress progress() const { return search::Progress(&notes, shows_progress); }
};

// A user's manager, or else a kernel, wiring or a whole engine.
struct SubjectFlags {
  std::string name;
  std::string contract;
  bool is_wiring = false;
  search::Settings settings;

  engines::Deployment deployment;
  bool is_saved = false;  // Its environment comes from a file.
  bool is_typed = true;   // Its command does not.
  bool fails_on_drafts = false;

  bool is_engine() const { return !deployment.command.empty(); }
  bool is_hosted() const { return is_engine() || !name.empty(); }
};

// vLLM's --speculative-config.
struct Drafter {
  std::string text;
  std::string method;
  std::string model;
  std::vector<std::string> unread_keys;

  bool has_own_config() const {
    return !method.empty() && method != "mtp" && method != "suffix" && !method.starts_with("ngram");
  }
};

// Only the Python package has one.
struct Host {
  std::function<search::Job(const SubjectFlags&)> job;
  // _engine/questions.py has the questions.
  std::function<std::string(const SubjectFlags&, const std::string& question,
                            const std::string& about)>
      ask_engine;
};

// Every flag of every command. Each command accepts those that it uses.
struct Flags {
  std::string file;
  bool json = false;
  bool verbose = false;
  bool verify = false;
  bool as_config = false;
  bool measure = false;
  bool markdown = false;
  std::string invariant;
  std::string html;
  std::string report;

  std::string preset;
  std::string config;
  std::string model;
  std::optional<int32_t> tensor_parallel_size;
  std::string kv_cache_dtype;
  Drafter drafter;
  std::shared_ptr<const Model> read_model;  // So that a pipe is read only once.
  std::optional<int32_t> num_speculative_tokens;
  std::optional<int32_t> decode_context_parallel_size;
  std::optional<int32_t> cp_kv_cache_interleave_size;
  std::optional<int32_t> max_num_seqs;
  std::optional<int32_t> kernel_block_size;
  std::optional<int32_t> ring_size;
  std::optional<int32_t> index_bits;
  std::optional<int32_t> element_bytes;
  std::optional<int32_t> block_size;
  std::optional<int32_t> num_blocks;
  std::optional<int32_t> max_model_len;

  std::optional<kernels::Backend> backend;
  std::string fault;
  std::vector<std::string> features;
  std::string out = "failures";
  std::optional<uint64_t> seed;
  std::optional<int64_t> histories;
  std::optional<int64_t> operations;
  std::optional<double> seconds;
  double shrink_seconds = 30;
  std::optional<int32_t> jobs;
  std::optional<int64_t> limit;
  std::optional<int32_t> hash_block_size;
  std::optional<bool> has_session_deltas;
  std::optional<bool> shares_hash_ids;
  bool sweep = false;
  std::vector<int32_t> pool_sizes;
  std::string plot;
  std::string smt2;

  bool keep_going = false;
  std::optional<search::Shard> shard;
  std::optional<double> timeout_seconds;
  std::string corpus;
  std::string junit;
  std::string known;
  SubjectFlags subject;
  std::optional<Host> host;
  std::vector<std::string> paths;

  std::optional<int32_t> token_values;
  std::optional<int64_t> max_states;
};

// `--jobs`, or one for each core up to 8.
int32_t jobs_of(const Flags& flags, int32_t most_by_default = 8);

// They throw InputError and DeviceError.
Exit check(const Flags& flags, Console& console);
Exit replay(const Flags& flags, Console& console);
Exit merge(const Flags& flags, Console& console);
Exit trace(const Flags& flags, Console& console);
Exit layout(const Flags& flags, Console& console);
Exit prove(const Flags& flags, Console& console);
Exit explore(const Flags& flags, Console& console);
Exit inspect(const Flags& flags, Console& console);
Exit list_faults(const Flags& flags, Console& console);
Exit list_invariants(const Flags& flags, Console& console);

// The whole program. The arguments are without its name.
Exit run(std::vector<std::string> arguments, Console& console, std::optional<Host> host = {});

}  // namespace kvproof::cli
