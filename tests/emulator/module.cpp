#include "binding/cuda.h"

int first_of_reversed(int fault);

PYBIND11_MODULE(emulated, module) {
  rise::binding::bind_cuda<rise::binding::Memory::kHost>(module);
  module.def("first_of_reversed", first_of_reversed);
}
