// A small manager for one window group, with what kvproof's own lacks: nodes of any length that are
// split, keys one shorter than the tokens, locks along a path, and a page for each token.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "kvproof/check_manager.h"

namespace kvproof::properties {

class RadixManager : public managers::ManagerAdapter {
 public:
  using Request = managers::Request;

  explicit RadixManager(const managers::Limits& limits);

  managers::Declaration declaration() const override;
  std::optional<int32_t> admit(const Request& request) override;
  bool extend(const Request& request, int32_t end) override;
  void commit(const Request& request) override;
  void free(const Request& request, managers::Ending ending) override;
  std::vector<std::vector<int32_t>> tables(const Request& request) override;
  int64_t free_blocks(int32_t pool) override;

 protected:
  static constexpr int32_t kPageTokens = 4;
  static constexpr int32_t kWindowTokens = 6;
  static constexpr int32_t kNoPage = -1;

  // The pages of a path from the root. A lock on it covers those in the window at its end.
  struct Hit {
    std::vector<int32_t> pages;
    int32_t boundary = 0;  // The first of those.

    int32_t tokens() const { return static_cast<int32_t>(pages.size()) * kPageTokens; }
  };

  static int32_t whole_pages(int32_t tokens) { return tokens - tokens % kPageTokens; }
  // A key is made of pairs of neighbours, so it is one shorter than its tokens.
  static int32_t key_length(int32_t tokens) { return tokens - 1; }
  void unlock(const Hit& hit);

  // The decisions that engines have got wrong.
  virtual int32_t lookup_length(int32_t tokens) const { return whole_pages(key_length(tokens)); }
  // The length whose window is kept when older pages are freed.
  virtual int32_t kept_length(int32_t tokens) const { return whole_pages(key_length(tokens)); }
  virtual void end_brief_lock(const Hit& hit) { unlock(hit); }
  // Once the pages of the tokens in [begin, end) are free.
  virtual void unmap(std::vector<int32_t>& page_of_token, int32_t begin, int32_t end) const;

 private:
  struct Node {
    std::vector<Token> tokens;
    std::vector<int32_t> pages;
    std::map<std::vector<Token>, std::unique_ptr<Node>> children;  // By their first page of tokens.
  };
  struct Path {
    Node* last;
    std::vector<int32_t*> pages;
  };
  struct Sequence {
    Hit hit;  // Locked. The tree owns its pages, and the sequence all later ones.
    std::vector<int32_t> page_of_token;
  };

  static int32_t first_page_in_window(int32_t tokens);
  static std::vector<Token> first_page(std::span<const Token> tokens);
  static void split(std::unique_ptr<Node>& node, int32_t tokens);
  Path walk(std::span<const Token> tokens, int32_t length);
  Hit match(std::span<const Token> tokens, int32_t length);
  void insert(const Sequence& sequence, std::span<const Token> key);
  void lock(const Hit& hit);
  void rebase(Sequence& sequence, Hit hit);
  void free_tokens(Sequence& sequence, int32_t begin, int32_t end);
  bool is_evictable(int32_t page) const { return page != kNoPage && locks_[page] == 0; }
  int64_t count_evictable(const Node& node) const;
  bool evict_one(Node& node);

  Node root_;
  std::vector<int32_t> locks_;  // By page.
  std::vector<int32_t> free_pages_;
  std::map<int64_t, Sequence> sequences_;
};

}  // namespace kvproof::properties
