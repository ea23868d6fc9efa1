#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <sys/stat.h>

#include <nlohmann/json.hpp>
#include <set>

#include "cli/trace_file.h"
#include "properties/histories/config_file.h"
#include "properties/histories/generator.h"
#include "properties/histories/history_file.h"
#include "properties/histories/kernel_inputs/generator.h"
#include "properties/histories/presets.h"
#include "tests/support.h"

namespace kvproof::tests {
namespace {

using absl::StrReplaceAll;

constexpr const char* kStoredHistory = "tests/histories/every-field-of-version-1.jsonl";

constexpr const char* kConfig = R"({
  "block_tokens": 4, "max_model_len": 16, "max_requests": 2,
  "pools": [{"num_blocks": 8, "stride_bytes": 64}],
  "groups": [
    {"name": "attention", "kind": "full",
     "page_tokens": 2,
     "latent_bytes": 16}
  ]
})";

class Files : public testing::Test {
 protected:
  // Without the folder, which stands before the file's name.
  template <class Read>
  std::string complaint(Read read, const std::string& text) const {
    try {
      read(folder.write("file", text));
    } catch (const files::InputError& error) {
      return StrReplaceAll(error.what(), {{folder.path(), ""}});
    }
    return "none";
  }

  Folder folder;
};

TEST_F(Files, any_history_is_read_as_it_was_written) {
  for (uint64_t index = 0; index < 200; ++index) {
    const properties::History history = properties::generate_history(2, index, {});
    const std::string file = folder.write("history", properties::to_json_lines(history));
    ASSERT_TRUE(properties::read_history_file(file) == history) << contents(file);
  }
}

TEST_F(Files, every_preset_is_read_as_it_was_written) {
  for (const std::string& name : properties::preset_names()) {
    const std::string file = folder.write("config", properties::to_json(preset(name)).dump(2));
    EXPECT_TRUE(properties::read_config_file(file) == preset(name)) << name;
  }
}

TEST_F(Files, no_field_of_a_version_1_history_is_lost) {
  const std::string stored = contents(kStoredHistory);
  EXPECT_EQ(properties::to_json_lines(properties::read_history_file(kStoredHistory)),
            stored.substr(stored.find('\n') + 1));
}

TEST_F(Files, history_may_have_a_kernel_seed_and_no_operations) {
  const auto with_seed = [](const std::string& seed) {
    return R"({"version":1,"kernel_seed":)" + seed + R"(,"config":)" +
           StrReplaceAll(kConfig, {{"\n", ""}}) + "}";
  };
  const std::string file = folder.write("history", with_seed("18446744073709551615"));
  EXPECT_TRUE(properties::read_history_file(file).kernel_inputs ==
              properties::random_kernel_inputs(~uint64_t{0}));
  EXPECT_EQ(json_of({"replay", file}).at("operations"), 0);
  EXPECT_THAT(complaint(properties::read_history_file, with_seed("1.5")),
              testing::StartsWith("file:1: kernel_seed: "));
}

TEST_F(Files, bad_kernel_input_is_refused_with_its_field_and_cause) {
  const std::string config = R"("config":)" + StrReplaceAll(kConfig, {{"\n", ""}});
  const std::string cell = R"({"group":0,"table_row":0,"ordinal":0,"block":3})";
  const std::string row = R"({"table_row":0,"first_position":0,"token_count":2,"draft_tokens":0})";
  const std::array<std::string, 3> cases[] = {
      {"WriteKv", R"("batch":[)" + row + R"(],"cells":[)" + cell + "]", ""},
      {"WriteKV", R"("spare":0)", "kernel: expected one of UpdateTables, MapSlots,"},
      {"WriteKv", R"("width":2)", "width: is not a field here"},
      {"WriteKv", R"("spare":-1)", "spare: must be from 0 to 65536, not -1"},
      {"WriteKv", R"("group":1)", "group: must be from 0 to 0, not 1"},
      {"CopyBlocks", R"("group":0)", "group: CopyBlocks does not work on a group of kind full"},
      {"MapSlots", R"("rank":1)", "rank: must be from 0 to 0, not 1"},
      {"MapSlots", R"("cells":[{"group":0}])", "cells[0].table_row: is missing"},
      {"MapSlots", R"("cells":[)" + StrReplaceAll(cell, {{"3", "8"}}) + "]",
       "cells[0].block: must be from 0 to 7, not 8"},
      {"MapSlots", R"("cells":[)" + cell + "," + cell + "]", "cells[1]: is given twice"},
      {"WriteKv", R"("batch":[)" + row + "," + row + "]", "batch[1].table_row: is given twice"},
      {"WriteKv", R"("batch":[)" + StrReplaceAll(row, {{"2", "2e9"}}) + "]",
       "batch[0].token_count: must be from 0 to 65536"},
      {"WriteKv", R"("batch":[)" + row + R"(],"stray_slots":[{"token":0,"slot":31}])",
       "stray_slots[0].slot: must be from 32 to"},
      {"WriteKvFp8", R"("first_scales":[0])", "first_scales[0]: must be from 2^-20 to 2^20"},
      {"TopKToSlots<int32_t>", R"("selections":[{"table_row":0,"tokens":[1,2]}])",
       "selections[0].tokens: has more items than width"}};
  for (const auto& [kernel, fields, message] : cases) {
    const std::string text =
        absl::StrCat(R"({"version":1,)", config, R"(,"kernel_inputs":[{"kernel":")", kernel, "\",",
                     config, ",", fields, "}]}");
    EXPECT_THAT(
        complaint(properties::read_history_file, text),
        testing::StartsWith(message.empty() ? "none" : "file:1: kernel_inputs[0]." + message));
  }
}

TEST_F(Files, history_may_be_saved_by_any_editor) {
  const std::string clean = contents(kStoredHistory);
  for (const std::string& text :
       {"\xEF\xBB\xBF" + clean, StrReplaceAll(clean, {{"\n", "\r\n"}}),
        StrReplaceAll(clean, {{"\n", "\r"}}), StrReplaceAll(clean, {{"\n", " \n\t\n"}}),
        clean.substr(0, clean.size() - 1), StrReplaceAll(clean, {{":32,", ": 32.0 ,"}}),
        StrReplaceAll(clean, {{R"("op":"close","request":7)", R"("request":7,"op":"close")"}})}) {
    EXPECT_TRUE(properties::read_history_file(folder.write("history", text)) ==
                properties::read_history_file(kStoredHistory))
        << text;
  }
}

TEST_F(Files, bad_config_is_refused_with_its_line_field_and_cause) {
  const std::tuple<const char*, const char*, const char*> cases[] = {
      {"", "", "none"},
      {R"("page_tokens": 2)", R"("page_tokens": 3)",
       "file:6: groups[0].page_tokens: 3 does not divide block_tokens (4)"},
      {R"("page_tokens": 2)", R"("page_tokens": "2")",
       R"(file:6: groups[0].page_tokens: expected a whole number, found "2")"},
      {R"("page_tokens": 2)", R"("page_tokens": 2.5)", "file:6: groups[0].page_tokens: expected"},
      {R"("page_tokens": 2)", R"("page_tokens": 4294967298)",
       "file:6: groups[0].page_tokens: expected a number from"},
      {"page_tokens", "page_token",
       "file:6: groups[0].page_token: is not a field here; did you mean \"page_tokens\"? The "
       "fields are"},
      {"page_tokens", "latent_bytes", "file:7: groups[0].latent_bytes: appears twice"},
      {"full", "dense", "file:5: groups[0].kind: expected one of full, window, pooled, ring, ssm"},
      {"full", "window", "file:5: groups[0].window_tokens: is missing"},
      {R"("num_blocks": 8)", R"("num_blocks": 0)", "file:3: pools[0].num_blocks: must be from 1"},
      {R"("page_tokens": 2,)", R"("page_tokens": 2)", "file:7: not valid JSON near groups[0]"},
      {R"("num_blocks": 8)", R"("num_blocks": 8, "host_blocks": 2147483640)",
       "file:3: pools[0].host_blocks: must be from 0 to 2147483639"},
      {R"("max_requests": 2)", R"("max_requests": 2, "ranks": 3)",
       "file:2: block_tokens: 4 is not a multiple of ranks"},
      {R"("max_requests": 2)", R"("version": 2)", "file:2: version: a later kvproof wrote this"}};
  for (const auto& [from, to, message] : cases) {
    EXPECT_THAT(complaint(properties::read_config_file, StrReplaceAll(kConfig, {{from, to}})),
                testing::StartsWith(message));
  }
}

TEST_F(Files, bad_history_line_is_refused_with_its_line_field_and_cause) {
  const std::string header =
      R"({"version":1,"config":)" + StrReplaceAll(kConfig, {{"\n", ""}}) + "}\n\n";
  const std::pair<const char*, const char*> cases[] = {
      {R"({"op":"settle"})", "none"},
      {R"({"op":"grow"})", "file:3: op: expected one of create, probe,"},
      {R"({"op":"resize","request":0})", "file:3: capacity_tokens: is missing"},
      {R"({"op":"close","request":0,"final":true})", "file:3: final: is not a field here"},
      {R"({"op":"probe","prompt":[1,-2]})", "file:3: prompt[1]: expected a number from 0 to"},
      {R"({"op":"probe","prompt":[{"from":2147483647,"count":2}]})",
       "file:3: prompt[0]: runs past token 2147483647"},
      {R"({"op":"step","rows":[{"request":0,"tokens":[{"from":0,"count":1e9}]}]})",
       "file:3: rows[0].tokens[0].count: expected a number from 0 to 33554432"},
      {R"({"op":"probe","prompt":[{"token":1,"digest":"abcd"}]})",
       "file:3: prompt[0].digest: must be 64 hexadecimal digits"},
      {R"({"op":"fork","request":0})", "file:3: child: is missing"},
      {R"({"op":"settle")", "file:3: not valid JSON"},
      {"[]", "file:3: expected an object, found a list"}};
  for (const auto& [line, message] : cases) {
    EXPECT_THAT(complaint(properties::read_history_file, header + line),
                testing::StartsWith(message));
  }
  EXPECT_EQ(complaint(properties::read_history_file, R"({"op":"settle"})"),
            "file:1: version: is missing");
  EXPECT_THAT(complaint(properties::read_history_file, ""), HasSubstr("no header line"));
}

TEST_F(Files, input_past_a_limit_is_refused) {
  EXPECT_EQ(complaint(properties::read_config_file, std::string(100'000, '[')),
            "file:1: nested more than 32 deep");
  std::filesystem::resize_file(folder.write("huge", ""), (int64_t{1} << 30) + 1);
  EXPECT_EQ(complaint([&](const auto&) { properties::read_config_file(folder.path("huge")); }, ""),
            "huge: larger than the limit of 1 GiB");
  EXPECT_THAT(complaint(properties::read_config_file, std::string("\xFF\xFE{\0}\0", 6)),
              HasSubstr("save it as UTF-8"));
}

TEST_F(Files, control_characters_in_a_name_do_not_reach_the_terminal) {
  const std::pair<const char*, const char*> changes[] = {
      {"page_tokens", R"(\u001b[2J)"},
      {R"("groups": [)", R"("groups": [{"name": "\u001b[2J", "kind": "ssm", "state_bytes": 4},
                                      {"name": "\u001b[2J", "kind": "ssm", "state_bytes": 4},)"},
      {R"("groups": [)",
       R"("groups": [{"name": "\u001b[2J", "kind": "pooled", "entry_tokens": 2, "ring": "x"},)"}};
  for (const auto& [from, to] : changes) {
    const std::string text = StrReplaceAll(kConfig, {{from, to}});
    EXPECT_THAT(complaint(properties::read_config_file, text),
                testing::AllOf(HasSubstr("[2J"), testing::Not(HasSubstr("\x1b"))));
  }
}

TEST_F(Files, misspelt_key_or_name_gets_a_suggestion) {
  for (const auto& [from, to, expected] : std::vector<std::array<std::string, 3>>{
           {"block_tokens", "block_tokns",
            R"(:2: block_tokens: is missing; did you mean it by "block_tokns"?)"},
           {"num_blocks", "Num_Blcoks",
            R"(:3: pools[0].num_blocks: is missing; did you mean it by "Num_Blcoks"?)"},
           {"latent_bytes", "latent",
            R"(:7: groups[0].latent: is not a field here; did you mean "latent_bytes"?)"},
           {"full", "ful", R"(found "ful"; did you mean "full"?)"},
           {"page_tokens", "colour", "colour: is not a field here; those are"}}) {
    EXPECT_THAT(complaint(properties::read_config_file, StrReplaceAll(kConfig, {{from, to}})),
                HasSubstr(expected));
  }
}

TEST_F(Files, config_under_the_wrong_flag_is_told_the_right_one) {
  for (const char* text : {R"({"model_type": "llama", "hidden_size": 64})",
                           R"({"architectures": ["Mamba2"], "time_step_limit": [0, Infinity]})",
                           R"({"text_config": {"num_hidden_layers": 2}})"}) {
    for (const char* command : {"check", "layout", "prove", "explore"}) {
      const Output output = kvproof({command, "--config", folder.write("config.json", text)});
      EXPECT_EQ(output.status, 2);
      EXPECT_THAT(output.notes, HasSubstr("give it to --model")) << command;
    }
  }
  EXPECT_THAT(kvproof({"layout", "--model", folder.write("config.json", kConfig)}).notes,
              HasSubstr("give it to --config"));
}

TEST_F(Files, scratch_folder_is_closed_to_other_users_whatever_the_umask) {
  const mode_t old_mask = umask(0);
  const files::ScratchFolder scratch;
  umask(old_mask);
  EXPECT_EQ(std::filesystem::status(scratch.path()).permissions(),
            std::filesystem::perms::owner_all);
}

TEST_F(Files, lines_are_the_same_wherever_a_read_ends) {
  using Lines = std::vector<std::pair<int64_t, size_t>>;
  for (const std::string ending : {"\n", "\r\n", "\r"}) {
    for (size_t first = 65'530; first < 65'540; ++first) {
      const std::string text = absl::StrCat(std::string(first, 'a'), ending, ending,
                                            std::string(140'000, 'b'), ending, "c");
      Lines lines;
      files::for_each_line_of_file(folder.write("file", text), [&](int64_t number, auto line) {
        lines.emplace_back(number, line.size());
        return true;
      });
      EXPECT_EQ(lines, (Lines{{1, first}, {2, 0}, {3, 140'000}, {4, 1}})) << first;
    }
  }
}

TEST_F(Files, large_trace_ids_stay_apart) {
  std::set<Tokens> prompts;
  for (const char* id :
       {"536870911", "536870912", "4294967296", "-1", "9223372036854775808", "0"}) {
    const std::string line = std::string(R"({"input_length": 16, "hash_ids": [)") + id + "]}\n";
    const auto twice = cli::read_trace_file(folder.write("trace", line + line), {}, {});
    EXPECT_EQ(twice[0].prompt, twice[1].prompt);
    EXPECT_EQ(twice[0].prompt.size(), 16);
    EXPECT_TRUE(prompts.insert(twice[0].prompt.slice(0, 1)).second) << id;
  }
}

TEST_F(Files, trace_ids_become_tokens_that_agree_where_the_ids_do) {
  const std::string file = folder.write("trace", R"(
{"timestamp": 0.5, "input_length": 20, "output_length": 3, "hash_ids": [70, 71], "turn": 1}
{"input_length": 32, "hash_ids": [70, 72]})");
  const auto requests = cli::read_trace_file(file, {}, {});
  ASSERT_EQ(requests.size(), 2);
  EXPECT_EQ(requests[0].prompt.size(), 20);
  EXPECT_EQ(requests[0].output_tokens, 3);
  EXPECT_EQ(requests[0].prompt.slice(0, 16), requests[1].prompt.slice(0, 16));
  EXPECT_NE(requests[0].prompt.slice(16, 17), requests[1].prompt.slice(16, 17));
  EXPECT_THAT(complaint([](const auto& name) { cli::read_trace_file(name, {}, {}); },
                        R"({"input_length": 100, "hash_ids": [1, 2]})"),
              testing::StartsWith("file:1: hash_ids: 2 ids of 512 or 16 tokens each do not make"));
}

}  // namespace
}  // namespace kvproof::tests
