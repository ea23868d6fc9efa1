#include "properties/faults/examples/radix_manager.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace kvproof::properties {

RadixManager::RadixManager(const managers::Limits& limits)
    : locks_(limits.num_blocks), free_pages_(limits.num_blocks) {
  std::iota(free_pages_.rbegin(), free_pages_.rend(), 0);
}

managers::Declaration RadixManager::declaration() const {
  return {.groups = {{"window", GroupKind::kWindow, kPageTokens, kWindowTokens}},
          .reuses = managers::Reuse::kNothing,
          .draft_tokens = 2};
}

std::optional<int32_t> RadixManager::admit(const Request& request) {
  const Hit hit = match(request.tokens, lookup_length(static_cast<int32_t>(request.tokens.size())));
  // Its own hit must not count as room.
  lock(hit);
  const bool has_room = free_blocks(0) > 0;
  end_brief_lock(hit);
  if (!has_room) return {};
  rebase(sequences_[request.id], hit);
  return hit.tokens();
}

bool RadixManager::extend(const Request& request, int32_t end) {
  std::vector<int32_t>& page_of_token = sequences_.at(request.id).page_of_token;
  const auto pages_for = [](int64_t tokens) { return (tokens + kPageTokens - 1) / kPageTokens; };
  if (pages_for(end) - pages_for(std::ssize(page_of_token)) > free_blocks(0)) return false;
  while (std::ssize(page_of_token) < end) {
    if (page_of_token.size() % kPageTokens != 0) {
      page_of_token.push_back(page_of_token.back());
      continue;
    }
    if (free_pages_.empty()) evict_one(root_);
    page_of_token.push_back(free_pages_.back());
    free_pages_.pop_back();
  }
  return true;
}

void RadixManager::commit(const Request& request) {
  Sequence& sequence = sequences_.at(request.id);
  const int32_t frontier = first_page_in_window(kept_length(request.computed_tokens)) * kPageTokens;
  free_tokens(sequence, sequence.hit.tokens(), frontier);
  const int32_t length = whole_pages(key_length(request.computed_tokens));
  insert(sequence, std::span(request.tokens).first(length));
  rebase(sequence, match(request.tokens, length));
}

void RadixManager::free(const Request& request, managers::Ending /*ending*/) {
  Sequence& sequence = sequences_.at(request.id);
  free_tokens(sequence, sequence.hit.tokens(), request.computed_tokens);
  // What rejected drafts have left.
  free_tokens(sequence, request.computed_tokens,
              static_cast<int32_t>(sequence.page_of_token.size()));
  unlock(sequence.hit);
  sequences_.erase(request.id);
}

std::vector<std::vector<int32_t>> RadixManager::tables(const Request& request) {
  const std::vector<int32_t>& page_of_token = sequences_.at(request.id).page_of_token;
  std::vector<int32_t> table;
  for (size_t at = 0; at < page_of_token.size(); at += kPageTokens)
    table.push_back(page_of_token[at]);
  return {table};
}

int64_t RadixManager::free_blocks(int32_t /*pool*/) {
  return std::ssize(free_pages_) + count_evictable(root_);
}

int32_t RadixManager::first_page_in_window(int32_t tokens) {
  return std::max(tokens + 1 - kWindowTokens, 0) / kPageTokens;
}

std::vector<Token> RadixManager::first_page(std::span<const Token> tokens) {
  return {tokens.begin(), tokens.begin() + std::min<int64_t>(std::ssize(tokens), kPageTokens)};
}

// Puts a node with the first `tokens` in its place, and the rest below that.
void RadixManager::split(std::unique_ptr<Node>& node, int32_t tokens) {
  auto upper = std::make_unique<Node>();
  const auto move_front = [](std::vector<int32_t>& from, std::vector<int32_t>& to, int32_t count) {
    to.assign(from.begin(), from.begin() + count);
    from.erase(from.begin(), from.begin() + count);
  };
  move_front(node->tokens, upper->tokens, tokens);
  move_front(node->pages, upper->pages, tokens / kPageTokens);
  upper->children[first_page(node->tokens)].swap(node);
  node = std::move(upper);
}

// Follows the first `length` tokens as far as the tree has them, and makes a node end there.
RadixManager::Path RadixManager::walk(std::span<const Token> tokens, int32_t length) {
  Path path{&root_};
  for (bool goes_on = true; goes_on && length > 0;) {
    const auto found = path.last->children.find(first_page(tokens));
    if (found == path.last->children.end()) break;
    std::unique_ptr<Node>& child = found->second;
    const auto differs = std::ranges::mismatch(child->tokens, tokens.first(length)).in1;
    const int32_t shared = whole_pages(static_cast<int32_t>(differs - child->tokens.begin()));
    goes_on = shared == std::ssize(child->tokens);
    if (!goes_on) split(child, shared);
    path.last = child.get();
    for (int32_t& page : child->pages) path.pages.push_back(&page);
    tokens = tokens.subspan(shared);
    length -= shared;
  }
  return path;
}

RadixManager::Hit RadixManager::match(std::span<const Token> tokens, int32_t length) {
  Hit hit;
  for (const int32_t* page : walk(tokens, length).pages) hit.pages.push_back(*page);
  while (true) {
    hit.boundary = first_page_in_window(hit.tokens());
    if (std::ranges::count(std::span(hit.pages).subspan(hit.boundary), kNoPage) == 0) return hit;
    hit.pages.pop_back();
  }
}

// Gives the sequence's own pages to the tree, or frees those that it has already.
void RadixManager::insert(const Sequence& sequence, std::span<const Token> key) {
  Path path = walk(key, static_cast<int32_t>(key.size()));
  if (const auto rest = key.subspan(path.pages.size() * kPageTokens); !rest.empty()) {
    std::unique_ptr<Node>& leaf = path.last->children[first_page(rest)] = std::make_unique<Node>();
    leaf->tokens.assign(rest.begin(), rest.end());
    leaf->pages.assign(rest.size() / kPageTokens, kNoPage);
    for (int32_t& page : leaf->pages) path.pages.push_back(&page);
  }
  for (size_t ordinal = sequence.hit.pages.size(); ordinal < path.pages.size(); ++ordinal) {
    const int32_t own = sequence.page_of_token[ordinal * kPageTokens];
    if (*path.pages[ordinal] == kNoPage) {
      *path.pages[ordinal] = own;
    } else if (own != kNoPage) {
      free_pages_.push_back(own);
    }
  }
}

void RadixManager::lock(const Hit& hit) {
  for (const int32_t page : std::span(hit.pages).subspan(hit.boundary)) ++locks_[page];
}

void RadixManager::unlock(const Hit& hit) {
  for (const int32_t page : std::span(hit.pages).subspan(hit.boundary)) {
    if (page != kNoPage && locks_[page] > 0) --locks_[page];
  }
}

void RadixManager::rebase(Sequence& sequence, Hit hit) {
  lock(hit);
  unlock(sequence.hit);
  std::vector<int32_t>& page_of_token = sequence.page_of_token;
  page_of_token.resize(std::max<size_t>(page_of_token.size(), hit.tokens()));
  for (int32_t at = 0; at < hit.tokens(); ++at) page_of_token[at] = hit.pages[at / kPageTokens];
  sequence.hit = std::move(hit);
}

// Freeing any token frees its whole page.
void RadixManager::free_tokens(Sequence& sequence, int32_t begin, int32_t end) {
  if (begin >= end) return;
  for (int32_t at = begin; at < end; at = whole_pages(at) + kPageTokens) {
    if (sequence.page_of_token[at] != kNoPage) free_pages_.push_back(sequence.page_of_token[at]);
  }
  unmap(sequence.page_of_token, begin, end);
}

void RadixManager::unmap(std::vector<int32_t>& page_of_token, int32_t begin, int32_t end) const {
  const int64_t last =
      std::min<int64_t>(whole_pages(end - 1) + kPageTokens, std::ssize(page_of_token));
  std::fill(page_of_token.begin() + whole_pages(begin), page_of_token.begin() + last, kNoPage);
}

int64_t RadixManager::count_evictable(const Node& node) const {
  int64_t count =
      std::ranges::count_if(node.pages, [&](int32_t page) { return is_evictable(page); });
  for (const auto& [key, child] : node.children) count += count_evictable(*child);
  return count;
}

// At or below the node, leaves first. Returns whether there was one.
bool RadixManager::evict_one(Node& node) {
  for (const auto& [key, child] : node.children) {
    if (!evict_one(*child)) continue;
    const bool is_spent = child->children.empty() &&
                          std::ranges::count(child->pages, kNoPage) == std::ssize(child->pages);
    if (is_spent && node.children.erase(first_page(child->tokens)) == 0) {
      throw std::logic_error("a node is not filed under its first page");
    }
    return true;
  }
  const auto victim =
      std::ranges::find_if(node.pages, [&](int32_t page) { return is_evictable(page); });
  if (victim == node.pages.end()) return false;
  free_pages_.push_back(std::exchange(*victim, kNoPage));
  return true;
}

}  // namespace kvproof::properties
