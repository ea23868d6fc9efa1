#include "cli/npz_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <zip.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <memory>
#include <utility>

#include "cli/input.h"

namespace kvproof::cli {
namespace {

using absl::StrCat;
using contracts::Numbers;

constexpr uint64_t kMostBytes = uint64_t{1} << 30U;
constexpr int64_t kMostNumbers = int64_t{1} << 27;
constexpr int64_t kMostArrays = 4096;

// A .npy file: a magic string, a version, the length of a header, the header, and the elements.
// The header is a Python dict, as in {'descr': '<i4', 'fortran_order': False, 'shape': (2, 3), }.
class NpyReader {
 public:
  NpyReader(std::string place, std::string_view bytes) : place_(std::move(place)), rest_(bytes) {}

  Numbers read(int64_t most_numbers) {
    if (take(6) != "\x93NUMPY") fail("is not a numpy array");
    const size_t length_bytes = take(2)[0] == 1 ? 2 : 4;
    header_ = take(bits(take(length_bytes), false));
    const std::string_view type = between("'descr':", '\'', '\'');
    if (type.size() > 2 && (type[1] == 'U' || type[1] == 'S')) return read_word();
    const std::vector<std::string_view> known = {"b1", "i1", "i2", "i4", "i8", "u1",
                                                 "u2", "u4", "u8", "f4", "f8"};
    if (type.empty() || std::ranges::count(known, type.substr(1)) == 0) {
      fail(type == "|O"
               ? "holds Python objects; leave out what is None, and pad ragged lists"
               : StrCat("has the dtype ", std::string(type.substr(0, 40)), ", not an integer"));
    }
    Numbers array{read_shape()};
    int64_t count = 1;
    for (const int64_t size : array.shape) count = std::min(count * size, kMostNumbers + 1);
    if (count > most_numbers) fail("takes the dump past the limit of 2^27 numbers");
    if (std::ssize(rest_) != count * (type[2] - '0'))
      fail("has not the bytes that its shape needs");
    array.values.resize(count);
    const bool is_transposed =
        header_.find("'fortran_order': True") != std::string_view::npos && array.shape.size() == 2;
    for (int64_t at = 0; at < count; ++at) {
      const int64_t index =
          is_transposed ? at % array.shape[0] * array.shape[1] + at / array.shape[0] : at;
      array.values[index] = element(type);
    }
    return array;
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const { throw InputError(place_ + cause); }

  std::string_view take(size_t count) {
    if (rest_.size() < count) fail("is cut short");
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }

  static uint64_t bits(std::string_view bytes, bool is_big_endian) {
    uint64_t value = 0;
    for (size_t at = 0; at < bytes.size(); ++at) {
      value = value << 8U | static_cast<uint8_t>(bytes[is_big_endian ? at : bytes.size() - 1 - at]);
    }
    return value;
  }

  std::string_view between(std::string_view key, char open, char close) const {
    const size_t at = header_.find(key);
    const size_t begin = at == std::string_view::npos ? at : header_.find(open, at + key.size());
    const size_t end = begin == std::string_view::npos ? begin : header_.find(close, begin + 1);
    if (end == std::string_view::npos) fail("has a damaged header");
    return header_.substr(begin + 1, end - begin - 1);
  }

  std::vector<int64_t> read_shape() const {
    std::vector<int64_t> shape;
    const std::string sizes(between("'shape':", '(', ')'));
    for (const auto text : absl::StrSplit(sizes, ',', absl::SkipWhitespace())) {
      int32_t size = 0;
      if (!absl::SimpleAtoi(text, &size) || size < 0) fail("has a damaged or too large shape");
      shape.push_back(size);
    }
    return shape;
  }

  // Words are ASCII, so the rest of each character's bytes are zero, as is the padding.
  Numbers read_word() const {
    std::string word(rest_.substr(0, 400));
    std::erase(word, '\0');
    if (word.empty() || !read_shape().empty()) fail("holds text, but not one word");
    return {.word = word};
  }

  int64_t element(std::string_view type) {
    const auto size = static_cast<uint32_t>(type[2] - '0');
    const uint64_t raw = bits(take(size), type[0] == '>');
    const uint32_t unused = 64 - 8 * size;
    if (type[1] == 'i') return static_cast<int64_t>(raw << unused) >> unused;
    if (type[1] != 'f') return static_cast<int64_t>(raw);
    const double value =
        size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(raw)) : std::bit_cast<double>(raw);
    if (value != std::floor(value) || std::abs(value) >= 0x1p53) {
      fail(StrCat("expected whole numbers, found ", value));
    }
    return static_cast<int64_t>(value);
  }

  std::string place_;
  std::string_view rest_;
  std::string_view header_;
};

std::string read_member(zip_t* archive, const zip_stat_t& member, const std::string& place) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> stream(
      zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (!stream) throw InputError(place + zip_strerror(archive));
  std::string bytes(member.size, '\0');
  // Only a read at the end compares the checksum.
  char past_the_end = 0;
  if (zip_fread(stream.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
      zip_fread(stream.get(), &past_the_end, 1) != 0) {
    throw InputError(StrCat(place, "is damaged (", zip_file_strerror(stream.get()), ")"));
  }
  return bytes;
}

}  // namespace

Numbers read_npy(const std::string& name, std::string_view bytes) {
  return NpyReader(name + ": ", bytes).read(kMostNumbers);
}

std::map<std::string, Numbers> read_npz_file(const std::string& file) {
  int code = 0;
  const std::unique_ptr<zip_t, decltype(&zip_discard)> archive(
      zip_open(file.c_str(), ZIP_RDONLY, &code), zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    throw InputError(StrCat(file, ": cannot be read as a whole file from numpy.savez: ", cause));
  }
  const int64_t count = zip_get_num_entries(archive.get(), 0);
  if (count > kMostArrays) throw InputError(file + ": has more than the limit of 4,096 arrays");
  std::map<std::string, Numbers> arrays;
  int64_t numbers = 0;
  uint64_t bytes = 0;
  for (int64_t index = 0; index < count; ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), index, 0, &member) != 0) {
      throw InputError(StrCat(file, ": ", zip_strerror(archive.get())));
    }
    std::string key = member.name;
    if (key.ends_with(".npy")) key.resize(key.size() - 4);
    const std::string place = StrCat(file, ": ", key, ": ");
    if (member.size > kMostBytes - bytes) {
      throw InputError(place +
                       "takes the dump past the limit of 1 GiB; leave out the cache itself");
    }
    if (arrays.contains(key)) throw InputError(place + "appears twice");
    bytes += member.size;
    const std::string contents = read_member(archive.get(), member, place);
    arrays[key] = NpyReader(place, contents).read(kMostNumbers - numbers);
    numbers += std::ssize(arrays[key].values);
  }
  return arrays;
}

}  // namespace kvproof::cli
