cmake_minimum_required(VERSION 3.24)
project(rise_fast LANGUAGES CXX)

set(RISE_FAST_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (wherever nvcc is), ON or OFF")
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CUDA_STANDARD 17)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# check_language() would pass over a broken nvcc in silence; enable_language() fails on it.
find_program(nvcc NAMES $ENV{CUDACXX} nvcc PATHS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
if(RISE_FAST_CUDA STREQUAL "AUTO" AND NOT nvcc)
  message(STATUS "No nvcc was found: building the CPU kernels only")
elseif(RISE_FAST_CUDA)
  if(nvcc AND NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${nvcc})
  endif()
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)  # 90 includes PTX, for later chips
  endif()
  enable_language(CUDA)
endif()

file(GLOB cpu_sources CONFIGURE_DEPENDS cpp/cpu/*.cpp)
pybind11_add_module(_native NO_EXTRAS cpp/binding/module.cpp ${cpu_sources})
target_include_directories(_native PRIVATE cpp .)
target_link_libraries(_native PRIVATE Threads::Threads)
# -fopenmp-simd reads the loop hints and links no runtime. The two maths flags let branches on
# floats vectorise, and change no result.
target_compile_options(_native PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -fopenmp-simd -fno-math-errno -fno-trapping-math>)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  find_package(OpenMP REQUIRED COMPONENTS CXX)  # the runtime that torch uses: see cpu/parallel.h
  target_link_libraries(_native PRIVATE OpenMP::OpenMP_CXX)
endif()

if(RISE_FAST_CUDA AND CMAKE_CUDA_COMPILER_LOADED)
  file(GLOB cuda_sources CONFIGURE_DEPENDS cuda/*.cu)
  file(GLOB hopper_sources CONFIGURE_DEPENDS cuda/hopper/*.cu)
  add_library(hopper OBJECT ${hopper_sources})  # its instructions exist on no other chip
  set_target_properties(hopper PROPERTIES CUDA_ARCHITECTURES 90a-real POSITION_INDEPENDENT_CODE ON)
  target_include_directories(hopper PRIVATE cpp .)
  target_link_libraries(_native PRIVATE hopper ${CMAKE_DL_LIBS})
  list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
  target_sources(_native PRIVATE ${cuda_sources})
  target_compile_definitions(_native PRIVATE RISE_CUDA_ARCHITECTURES="${architectures}")
  string(APPEND CMAKE_CUDA_FLAGS " --expt-relaxed-constexpr")
  # The static runtime loads on a machine without a driver.
  set_target_properties(_native hopper PROPERTIES CUDA_RUNTIME_LIBRARY Static
    CUDA_VISIBILITY_PRESET hidden)
endif()

install(TARGETS _native DESTINATION rise_fast)
