// Parses the command line, runs the command, and turns errors into exit statuses.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/time/time.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <limits>
#include <system_error>

#include "cli/commands.h"
#include "cli/engines.h"
#include "cli/fault_trials.h"
#include "cli/geometry_flags.h"
#include "cli/input.h"
#include "cli/model_dtypes.h"
#include "cli/vllm_flags.h"
#include "properties/cache/explorer/space.h"
#include "properties/histories/features.h"
#include "properties/histories/presets.h"
#include "properties/kernel/contracts.h"
#include "properties/search/errors.h"

namespace kvproof::cli {
namespace {

using Command = Exit (*)(const Flags&, Console&);

std::string examples_text(const std::vector<std::string>& examples) {
  return absl::StrCat(examples.size() == 1 ? "Example:" : "Examples:", "\n  kvproof ",
                      absl::StrJoin(examples, "\n  kvproof "));
}

std::vector<std::string> contract_names() {
  std::vector<std::string> names;
  for (const contracts::Contract& contract : contracts::contracts())
    names.emplace_back(contract.name);
  return names;
}

class Parser {
 public:
  explicit Parser(std::optional<Host> host) {
    flags_.host = std::move(host);
    app_.set_version_flag("--version", "kvproof " KVPROOF_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        examples_text({"check", "check --fault eager-prune", "check --help"}) +
        "\n\nExit status: 0 holds, 1 a violation, 2 bad input or usage, 3 could not decide.");
    add_runs();
    add_trace();
    add_explore();
    add_analyses();
    add_listings();
  }

  Exit run(std::vector<std::string> arguments, Console& console) {
    flags_.subject.deployment.command = take_engine_command(arguments);
    arguments = respelled(arguments);
    std::ranges::reverse(arguments);  // As CLI11 wants them.
    try {
      app_.parse(arguments);
    } catch (const CLI::Success& success) {
      app_.exit(success, console.results, console.notes);
      return Exit::kHolds;
    } catch (const CLI::ParseError& error) {
      throw InputError(absl::StrCat(error.what(), " (--help lists the commands and flags)"));
    }
    // Not through CLI11, which would fill the help with it.
    for (const CLI::App* command : app_.get_subcommands()) {
      for (const CLI::Option* flag : command->get_options()) {
        if (*flag)
          require_to_fit_subject(flag->get_name(), flag->get_group() == "Geometry", flags_);
      }
    }
    if (chosen_ != nullptr) return run_with_model(chosen_, flags_, console);
    console.notes << app_.help();
    return Exit::kBadInput;
  }

 private:
  void add_runs() {
    add_command("check", "Check the implementation against the model on random histories", check,
                {"check -- vllm serve Qwen/Qwen3-0.6B", "check -- sglang serve Qwen/Qwen3-0.6B",
                 "check --preset glm-5.3-flash --time 30s",
                 "check --time 6h --shard 0/4 --corpus corpus --junit junit.xml",
                 "check --subject examples/numpy_kernels.py:slot_mapping --contract slot_mapping"});
    add_geometry();
    add_subject();
    add_engine();
    add_number("--seed", flags_.seed, 0, "Makes the same histories again (default: random)");
    add_features();
    add_number("--histories", flags_.histories, 1, "Stop after this many histories");
    add_number("--operations", flags_.operations, 1, "Stop after at least this many operations");
    add_time("--time", "Stop after this long, as in 30s, 5m or 8h (default: 10s; an engine, 60s)");
    add_duration("--shrink-time", "The most for shrinking one failure (default: 30s)", true,
                 [this](double seconds) { flags_.shrink_seconds = seconds; });
    add_jobs();
    add_out();
    command_->add_flag("-v,--verbose", flags_.verbose, "List the situations reached");
    add_campaign();

    add_command("merge", "Join the reports and corpora of a campaign's shards", merge,
                {"merge shards --corpus corpus --junit junit.xml"});
    command_->add_option("PATH", flags_.paths, "A shard's report, or a folder with any below it")
        ->required();
    add_folder("--corpus", flags_.corpus, "Where the histories below those folders are added");
    add_reporting();
    add_out();
    command_->add_flag("-v,--verbose", flags_.verbose, "List the situations reached");

    add_command(
        "replay", "Run one history file with every check on", replay,
        {"replay tests/histories/ssm-close.jsonl --fault ssm-release-check --html failure.html"});
    command_->add_option("FILE", flags_.file, "A history")->required();
    add_subject();
    command_->add_flag(
        "-v,--verbose", flags_.verbose,
        "Print each operation's result; with --subject or --timeout, the situations");
    add_file("--html", flags_.html, "Where to write a page that steps through the history");
    add_file("--report", flags_.report, "Where to write an engine's failure for its maintainers");
    add_engine();
    add_worker();
  }

  void add_trace() {
    add_command("trace", "Count the prefix hits of a request trace", trace,
                {"trace conversation_trace.jsonl --num-blocks 32000",
                 "trace conversation_trace.jsonl --sweep --plot hits.svg",
                 "trace - --block-size 64 < conversation_trace.jsonl"});
    command_
        ->add_option("FILE", flags_.file,
                     "A trace of Mooncake, Qwen-Bailian, AIPerf, Dynamo or kv-cache-tester; a "
                     "folder of them; or - for standard input")
        ->required();
    add_geometry();
    add_number("--hash-block-size", flags_.hash_block_size, 1,
               "Tokens per hash id (default: the file's, or 512 or 16)", kMaxBlockTokens);
    add_text("--hash-id-scope", "TEXT", "Whether ids hold beyond one conversation or file",
             [this](const std::string& scope) { flags_.shares_hash_ids = scope == "global"; })
        ->check(CLI::IsMember({"local", "global"}));
    command_->add_flag_callback(
        "--session-deltas", [this] { flags_.has_session_deltas = true; },
        "A session's later rows hold only their new tokens, as in AIPerf");
    command_
        ->add_flag_callback(
            "--whole-prompts", [this] { flags_.has_session_deltas = false; },
            "Each row holds its whole prompt (the default, but with no warning)")
        ->excludes("--session-deltas");
    command_->add_flag("--sweep", flags_.sweep, "Count the hits with pools of doubling sizes");
    add_text("--pool-sizes", "N,N,...", "Sweep these numbers of blocks",
             [this](const std::string& text) {
               for (const auto part : absl::StrSplit(text, ',')) {
                 int32_t& blocks = flags_.pool_sizes.emplace_back();
                 if (absl::SimpleAtoi(part, &blocks) && blocks > 0) continue;
                 throw InputError(
                     "--pool-sizes: expected numbers of blocks, as in 1000,4000, "
                     "found \"" +
                     text + "\"");
               }
             });
    add_file("--plot", flags_.plot, "Sweep, and write the plot there as SVG");
    add_number("--limit", flags_.limit, 1, "Read only this many requests");
    command_
        ->add_flag("--verify", flags_.verify,
                   "Serve the requests concurrently, with every check on")
        ->excludes("--sweep", "--pool-sizes", "--plot");
    add_subject()->needs("--verify");
    add_out();
    command_->add_flag("-v,--verbose", flags_.verbose, "List the situations reached");
  }

  void add_analyses() {
    add_command("layout", "Show the groups, pages, tables and strides of a deployment", layout,
                {"layout --model config.json --tensor-parallel-size 8",
                 "layout -- vllm serve Qwen/Qwen3-0.6B"});
    add_geometry();
    add_engine();
    command_->add_flag("--as-config", flags_.as_config, "Print a file for --config instead")
        ->excludes("--json");

    add_command("prove", "Prove the address code, for one deployment or for every geometry", prove,
                {"prove --preset glm-5.3-flash --kernel-block-size 640",
                 "prove -- vllm serve Qwen/Qwen3-0.6B"});
    add_geometry();
    add_engine();
    add_fault();
    add_time("--timeout", "The most for one query of the solver (default: 10s)");
    add_jobs();
    command_
        ->add_option("--element-bytes", flags_.element_bytes,
                     "Count offsets in elements of this size, as Triton does (default: 1, bytes)")
        ->check(CLI::IsMember({1, 2, 4}));
    add_folder("--smt2", flags_.smt2, "Where to write the queries");
    add_out();

    add_command("inspect", "Check the tables and slots of one step of a live server", inspect,
                {"inspect dump.npz --set ranks=2", "inspect crash.log --block-size 16"});
    command_->add_option("FILE", flags_.file, "A dump made with numpy.savez, or vLLM's crash log")
        ->required();
    add_number("--block-size", flags_.block_size, 1, "Tokens per block, for a crash log",
               kMaxBlockTokens);
    add_set("A key of a dump, such as ranks=2 or state.state_mode=align");
  }

  void add_listings() {
    add_command("faults", "List the known bugs that --fault puts back in", list_faults,
                {"faults eager-prune --measure"});
    command_->add_option("NAME", flags_.fault, "Only this one");
    command_->add_flag("--measure", flags_.measure, "Hunt each with five seeds, on the cpu");
    add_time("--time", "The most for one seed (default: 60s)");
    command_->get_option("--time")->needs("--measure");
    add_jobs();

    add_command("invariants", "List the rules that are checked", list_invariants,
                {"invariants INDEX-1"});
    command_->add_option("ID", flags_.invariant, "Only this one, with a history that violates it");
    command_->add_flag("--markdown", flags_.markdown, "Print the manual's page of them")
        ->excludes("--json", "ID");
  }

  void add_command(const char* name, const char* help, Command command,
                   const std::vector<std::string>& examples) {
    command_ = app_.add_subcommand(name, help)->footer(examples_text(examples));
    command_->callback([this, command] { chosen_ = command; });
    command_->add_flag("--json", flags_.json, "Print the result as JSON");
  }

  void add_explore() {
    add_command("explore", "Visit every state within small bounds", explore,
                {"explore --preset tiny-ssm --max-num-seqs 2 --num-blocks 3 --max-model-len 2"});
    command_->add_option("--preset", flags_.preset, "A built-in layout, which is scaled down")
        ->check(CLI::IsMember(properties::preset_names()));
    command_->add_option("--config", flags_.config, "A small layout in a JSON file, as it is")
        ->check(CLI::ExistingFile)
        ->excludes("--preset");
    add_number("--max-num-seqs", flags_.max_num_seqs, 1, "The most that are open at once",
               explorer::kMostRequests);
    add_number("--num-blocks", flags_.num_blocks, 1, "The blocks of each pool");
    add_number("--max-model-len", flags_.max_model_len, 1, "The most tokens of a request");
    add_number("--token-values", flags_.token_values, 1, "The size of the vocabulary",
               explorer::kMostTokenValues);
    std::vector<std::string> names = {"none"};
    for (const explorer::ExtraName& extra : explorer::kExtraNames) names.emplace_back(extra.name);
    command_->add_option("--features", flags_.features, "Those to use, beside the layout's own")
        ->delimiter(',')
        ->check(CLI::IsMember(names));
    add_fault();
    add_number("--max-states", flags_.max_states, 1, "Give up at this many (default: 5000000)");
    add_time("--time", "Give up after this long, as in 30s or 5m (default: no limit)");
    add_jobs();
    add_out();
  }

  CLI::Option* add_text(const char* name, const char* type, const char* help,
                        const std::function<void(const std::string&)>& take) {
    return command_->add_option_function<std::string>(name, take, help)->type_name(type);
  }

  // CLI11's own conversion reads 010 as 8, and wraps a negative seed.
  template <class Int>
  CLI::Option* add_number(const char* name, std::optional<Int>& flag,
                          std::type_identity_t<Int> least, const char* help,
                          std::type_identity_t<Int> most = std::numeric_limits<Int>::max()) {
    return add_text(name, "N", help, [=, &flag](const std::string& text) {
      Int number = 0;
      if (!absl::SimpleAtoi(text, &number) || number < least || number > most) {
        throw InputError(absl::StrCat(name, ": expected a whole number from ", least, " to ", most,
                                      ", found \"", text, "\""));
      }
      flag = number;
    });
  }

  void add_time(const char* name, const char* help) {
    add_duration(name, help, false, [this](double seconds) { flags_.seconds = seconds; });
  }

  void add_duration(const char* name, const char* help, bool may_be_zero,
                    const std::function<void(double)>& take) {
    add_text(name, "DURATION", help, [=](const std::string& text) {
      absl::Duration time;
      if ((!absl::ParseDuration(text, &time) && !absl::ParseDuration(text + "s", &time)) ||
          time < absl::ZeroDuration() || (time == absl::ZeroDuration() && !may_be_zero)) {
        throw InputError(absl::StrCat(name, ": expected a duration such as 30s, 5m or 8h, found \"",
                                      text, "\""));
      }
      take(absl::ToDoubleSeconds(time));
    });
  }

  void add_features() {
    std::vector<std::string> names = {"all", "none"};
    names.insert(names.end(), std::begin(properties::kFeatureNames),
                 std::end(properties::kFeatureNames));
    command_
        ->add_option("--features", flags_.features,
                     "Those that every history uses (default: each draws its own)")
        ->delimiter(',')
        ->check(CLI::IsMember(names));
  }

  void add_jobs() {
    add_number("--jobs", flags_.jobs, 1, "Threads or processes (default: one per core, up to 8)",
               1024);
  }

  void add_folder(const char* name, std::string& flag, const char* help) {
    add_text(name, "DIR", help, [name, &flag](const std::string& path) {
      std::error_code ignored;
      if (path.empty() || (std::filesystem::exists(path, ignored) &&
                           !std::filesystem::is_directory(path, ignored))) {
        throw InputError(absl::StrCat(name, ": \"", path, "\" is not a folder"));
      }
      flag = path;
    });
  }

  void add_out() {
    add_folder("--out", flags_.out, "Where a failing history is saved (default: failures)");
  }

  void add_file(const char* name, std::string& flag, const char* help) {
    add_text(name, "FILE", help, [name, &flag](const std::string& path) {
      std::error_code ignored;
      if (path.empty() || std::filesystem::is_directory(path, ignored))
        throw InputError(absl::StrCat(name, ": expected a file's name, found \"", path, "\""));
      flag = path;
    });
  }

  void add_reporting() {
    add_file("--junit", flags_.junit, "Where to write the report as JUnit XML");
    add_file("--known", flags_.known, "Causes that do not fail the run, one a line");
  }

  void add_engine() {
    command_
        ->add_option("--gpu", flags_.subject.deployment.gpu,
                     "The card that an engine believes it has (default: h100)")
        ->check(CLI::IsMember({"h100", "b200", "mi300x"}));
  }

  CLI::Option* add_set(const char* help) {
    const auto take = [this](const std::string& text) {
      const size_t sign = text.find('=');
      if (sign == std::string::npos || sign == 0)
        throw InputError(absl::StrCat("--set: expected NAME=VALUE, found \"", text, "\""));
      flags_.subject.settings[text.substr(0, sign)] = text.substr(sign + 1);
    };
    return add_text("--set", "NAME=VALUE", help, take)->trigger_on_parse();
  }

  void add_worker() {
    command_->add_flag("--strict-drafts", flags_.subject.fails_on_drafts,
                       "Fail an engine also for what harms only drafts");
    add_text(
        "--subject", "MODULE:NAME", "Your manager's factory, or see below; MODULE may be a file.py",
        [this](const std::string& text) {
          const size_t colon = text.rfind(':');
          if (colon == std::string::npos || colon == 0 || colon + 1 == text.size()) {
            throw InputError(absl::StrCat(
                "--subject: expected module:factory or file.py:factory, found \"", text, "\""));
          }
          flags_.subject.name = text;
        });
    command_->add_option("--contract", flags_.subject.contract, "The subject is such a kernel")
        ->type_name("NAME")
        ->check(CLI::IsMember(contract_names()).description(""))
        ->needs("--subject");
    command_->add_flag("--wiring", flags_.subject.is_wiring, "The subject makes a Pipeline")
        ->needs("--subject")
        ->excludes("--contract");
    add_set("An option of the subject's Python check, or a convention")->needs("--subject");
    add_duration("--timeout", "After this long, one operation is a hang (default: 60s)", false,
                 [this](double seconds) { flags_.timeout_seconds = seconds; });
  }

  void add_campaign() {
    const size_t earlier = command_->get_options().size();
    command_->add_flag("--keep-going", flags_.keep_going,
                       "Go on after a failure, crash or hang. All flags below imply it");
    add_text("--shard", "I/N", "Run every Nth history, from the Ith",
             [this](const std::string& text) {
               flags_.shard = search::Shard::parse(text);
               if (flags_.shard) return;
               throw InputError(absl::StrCat(
                   "--shard: expected I/N, with I from 0 to N and N from 1 to 100000, found \"",
                   text, "\""));
             });
    add_folder("--corpus", flags_.corpus, "Histories to replay and mutate; new ones are added");
    add_reporting();
    add_worker();
    group_from(earlier, "Campaign");
  }

  void group_from(size_t first, const char* group) {
    const std::vector<CLI::Option*> options = command_->get_options();
    for (size_t at = first; at < options.size(); ++at) options[at]->group(group);
  }

  void add_geometry() {
    const size_t earlier = command_->get_options().size();
    command_->add_option("--preset", flags_.preset, "A built-in layout")
        ->check(CLI::IsMember(properties::preset_names()));
    command_->add_option("--config", flags_.config, "A layout in a JSON file")
        ->check(CLI::ExistingFile)
        ->excludes("--preset");
    command_->add_option("--model", flags_.model, "A Hugging Face config.json, or its folder")
        ->check(CLI::ExistingPath)
        ->excludes("--preset", "--config");
    add_number("--tensor-parallel-size", flags_.tensor_parallel_size, 1, "Ranks (default: 1)", 1024)
        ->needs("--model");
    command_->add_option("--kv-cache-dtype", flags_.kv_cache_dtype, "As in vLLM (default: auto)")
        ->check(CLI::IsMember(kv_cache_dtypes()))
        ->needs("--model");
    add_number("--block-size", flags_.block_size, 1,
               "Tokens per block; states may raise it (default: 64 for a model)", kMaxBlockTokens)
        ->excludes("--preset", "--config");
    add_number("--num-blocks", flags_.num_blocks, 1, "The blocks of each pool");
    add_number("--max-model-len", flags_.max_model_len, 1, "The most tokens of a request",
               kMaxModelLen);
    add_number("--max-num-seqs", flags_.max_num_seqs, 1, "The rows of each table", kMaxRequests);
    add_number("--num-speculative-tokens", flags_.num_speculative_tokens, 0, "Drafts per step",
               kMaxDraftTokens);
    add_text("--speculative-config", "JSON", "As in vLLM; it adds a drafter's layers",
             [this](const std::string& text) { take_speculative_config(text, flags_); })
        ->needs("--model")
        ->excludes("--num-speculative-tokens");
    add_number("--decode-context-parallel-size", flags_.decode_context_parallel_size, 1,
               "The ranks that each block's tokens are dealt to", kMaxRanks);
    add_number("--cp-kv-cache-interleave-size", flags_.cp_kv_cache_interleave_size, 1,
               "The tokens that a rank is dealt at a time", kMaxBlockTokens);
    add_number("--kernel-block-size", flags_.kernel_block_size, 1,
               "The tokens that a table cell stands for", kMaxBlockTokens);
    add_number("--ring-size", flags_.ring_size, 1, "The tokens of a ring", kMaxBlockTokens);
    command_
        ->add_option("--index-bits", flags_.index_bits, "Of slots and byte offsets (default: 64)")
        ->check(CLI::IsMember({32, 64}));
    group_from(earlier, "Geometry");
  }

  // Returns --fault.
  CLI::Option* add_subject() {
    add_text("--backend", "TEXT", "Where kernels run (default: a GPU if there is one)",
             [this](const std::string& name) {
               using kernels::Backend;
               flags_.backend = name == "cpu"    ? Backend::kCpu
                                : name == "cuda" ? Backend::kCuda
                                                 : Backend::kHip;
             })
        ->check(CLI::IsMember({"cpu", "cuda", "hip"}));
    return add_fault();
  }

  CLI::Option* add_fault() {
    return add_text("--fault", "TEXT", "Put a known bug back in; `kvproof faults` lists them",
                    [this](const std::string& name) { flags_.fault = runtime_fault_named(name); });
  }

  CLI::App app_{"Checks a paged KV cache against a reference model.", "kvproof"};
  CLI::App* command_ = nullptr;  // The one being described.
  Command chosen_ = nullptr;
  Flags flags_;
};

}  // namespace

Exit run(std::vector<std::string> arguments, Console& console, std::optional<Host> host) {
  const auto fail = [&](Exit exit, const std::string& why) {
    console.notes << "kvproof: " << why << "\n";
    return exit;
  };
  try {
    const Exit exit = Parser(std::move(host)).run(std::move(arguments), console);
    if (console.results.flush()) return exit;
    // A violation stays one, but a report that is lost must not pass for a good one.
    return fail(exit == Exit::kHolds ? Exit::kUndecided : exit, "cannot write the results");
  } catch (const InputError& error) {
    return fail(Exit::kBadInput, error.what());
  } catch (const std::invalid_argument& error) {
    return fail(Exit::kBadInput, error.what());
  } catch (const search::Idle& error) {
    return fail(Exit::kBadInput, error.what());
  } catch (const search::Undecided& error) {
    return fail(Exit::kUndecided, error.what());
  } catch (const kernels::DeviceError& error) {
    return fail(Exit::kUndecided, error.what());
  } catch (const std::system_error& error) {
    return fail(Exit::kUndecided, error.what());
  } catch (const std::bad_alloc&) {
    return fail(Exit::kUndecided, "out of host memory");
  }
}

}  // namespace kvproof::cli
