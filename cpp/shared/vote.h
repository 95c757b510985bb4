// The share of foreground among a patch's K nearest prototypes, found without selecting them.
//
// Bisection over the bit patterns of the number format finds the K-th similarity by counting
// alone: at most one pass over the row per bit, and no memory beyond it.
#pragma once

#include "shared/numbers.h"

namespace rise {

template <class Unit>
struct Vote {
  const Unit* similarities;  // [patches, views, columns]; padding columns hold NaN
  float* shares;             // [patches]
  int64_t patches;
  int views;
  int columns;     // a multiple of kRowAlignment
  int foreground;  // so is this: the first columns are the foreground's
  int k;
};

// Unsigned keys that rise with the numbers they stand for, from minus to plus infinity.
template <class Unit>
struct Keys;

template <>
struct Keys<float> {
  using Bits = uint32_t;
  static constexpr uint32_t kSign = 0x80000000u, kLowest = 0x007fffffu, kHighest = 0xff800000u;
};

template <>
struct Keys<Half> {
  using Bits = uint16_t;
  static constexpr uint32_t kSign = 0x8000u, kLowest = 0x03ffu, kHighest = 0xfc00u;
};

template <class Unit>
RISE_SHARED Unit value_of_key(uint32_t key) {
  using Bits = typename Keys<Unit>::Bits;
  return bit_cast<Unit>(Bits(key & Keys<Unit>::kSign ? key ^ Keys<Unit>::kSign : ~key));
}

// `count(pivot, columns)` is how many of the row's first `columns` values reach `pivot`.
// Prototypes tied at the K-th place share the remaining votes equally. A row of NaN gives NaN.
template <class Unit, class Count>
RISE_SHARED float foreground_share(const Vote<Unit>& vote, Count count) {
  uint32_t low = Keys<Unit>::kLowest, high = Keys<Unit>::kHighest;
  int reach_low = 0, reach_high = 0;
  while (high - low > 1 && reach_low != vote.k) {
    const uint32_t middle = low + (high - low) / 2;
    const int reach = count(value_of_key<Unit>(middle), vote.columns);
    if (reach >= vote.k) {
      low = middle;
      reach_low = reach;
    } else {
      high = middle;
      reach_high = reach;
    }
  }
  if (reach_low < vote.k) return NAN;

  const int with_ties = count(value_of_key<Unit>(low), vote.foreground);
  if (reach_low == vote.k) return float(with_ties) / vote.k;
  const int certain = count(value_of_key<Unit>(high), vote.foreground);
  const float tied_share = float(with_ties - certain) / (reach_low - reach_high);
  return (certain + tied_share * (vote.k - reach_high)) / vote.k;
}

}  // namespace rise
