// Softmax attention with heads of 64 channels, and its division into tasks.
#pragma once

#include "cpu/parallel.h"
#include "shared/numbers.h"

namespace rise::cpu {

constexpr int kHeadWidth = 64;
constexpr float kScoreScale = kLog2OfE / 8;  // over sqrt(kHeadWidth), for powers of two

template <class Value>
struct Attention {
  const Value* qkv;  // [images, tokens, 3, heads, kHeadWidth]
  Value* out;        // [images, tokens, heads, kHeadWidth]
  int images, tokens, heads;
};

// One head of one image, of which a task takes the queries from `first` to `end`.
template <class Value>
struct Head {
  const Value* qkv;
  Value* results;
  int64_t stride;
  int tokens, first, end;

  const Value* query(int token) const { return qkv + 3 * token * stride; }
  const Value* key(int token) const { return query(token) + stride; }
  const Value* value(int token) const { return key(token) + stride; }
  Value* out(int token) const { return results + token * stride; }
};

// Heads are cut into parts only where there are too few of them for the threads.
template <class Value>
void for_each_head(const Context& context, const Attention<Value>& attention,
                   void (*attend)(const Head<Value>&)) {
  const int64_t heads = int64_t{attention.images} * attention.heads;
  const int64_t stride = int64_t{attention.heads} * kHeadWidth;
  const int tokens = attention.tokens, parts = heads ? ceil_div(2 * context.threads, heads) : 1;
  const int queries = ceil_div(tokens, parts);
  parallel_for(context, heads * parts, 1, [&](int64_t task) {
    const int64_t image = task / parts / attention.heads * tokens * stride;
    const int column = task / parts % attention.heads * kHeadWidth, first = task % parts * queries;
    attend({attention.qkv + 3 * image + column, attention.out + image + column, stride, tokens,
            first, std::min(first + queries, tokens)});
  });
}

}  // namespace rise::cpu
