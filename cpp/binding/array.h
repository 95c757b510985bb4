// A borrowed DLPack tensor, checked before a kernel may see its pointer.
#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>

#include "shared/numbers.h"

namespace rise::binding {

// The leading fields of DLPack's DLManagedTensor, whose layout is a frozen ABI.
struct DLTensor {
  void* data;
  int32_t device_type, device_id;
  int32_t dimensions;
  uint8_t type_code, type_bits;
  uint16_t type_lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
};

enum class Memory { kHost = 1, kCuda = 2 };

using Capsule = const pybind11::capsule&;

class Array {
 public:
  // The capsule keeps ownership, and must outlive this.
  Array(Capsule capsule, Memory memory)
      : tensor_(static_cast<const DLTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"))) {
    if (!tensor_) throw pybind11::error_already_set();
    require(tensor_->device_type == int(memory), "lies on another device");
    bool contiguous = true;
    for (int axis = tensor_->dimensions - 1; axis >= 0; --axis) {
      const int64_t length = tensor_->shape[axis];
      contiguous &= !tensor_->strides || length < 2 || tensor_->strides[axis] == count_;
      count_ *= length;
    }
    require(contiguous || count_ == 0, "is not contiguous");
  }

  int size(int axis) const {
    require(axis < tensor_->dimensions, "has too few dimensions");
    require(tensor_->shape[axis] <= INT32_MAX - kRowAlignment, "has too long a dimension");
    return tensor_->shape[axis];
  }

  template <class T>
  bool holds() const {
    constexpr uint8_t kSigned = 0, kUnsigned = 1, kFloat = 2, kBFloat = 4, kBool = 6, kFloat8 = 10;
    const uint8_t code = tensor_->type_code;
    if (tensor_->type_bits != 8 * sizeof(T)) return false;
    if (std::is_same_v<T, uint8_t>) return code == kUnsigned || code == kBool;
    if (std::is_integral_v<T>) return code == kSigned;
    if (std::is_same_v<T, Float8>) return code == kFloat8;
    return code == (std::is_same_v<T, BFloat> ? kBFloat : kFloat);
  }

  // The elements, which must be exactly `count` of type T.
  template <class T>
  T* data(int64_t count) const {
    require(holds<T>(), "has the wrong dtype");
    require(count_ == count, "has the wrong shape");
    return reinterpret_cast<T*>(static_cast<char*>(tensor_->data) + tensor_->byte_offset);
  }

  // Calls visit(T{}) with whichever of the types this array holds.
  template <class... Types, class Visit>
  void dispatch(Visit visit) const {
    require(((holds<Types>() && (visit(Types{}), true)) || ...), "has the wrong dtype");
  }

 private:
  static void require(bool holds, const char* fault) {
    if (!holds) throw std::invalid_argument(std::string("an array given to a kernel ") + fault);
  }

  const DLTensor* tensor_;
  int64_t count_ = 1;
};

// A GPU's kernels are only queued, which takes less time than getting the GIL back would.
template <class Context, class Problem>
void submit(const Context& context, const Problem& problem) {
  std::optional<pybind11::gil_scoped_release> release;
  if (Context::kWaits) release.emplace();
  run(context, problem);
}

}  // namespace rise::binding
