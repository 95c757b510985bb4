# The CUDA kernels' own source, built for the CPU against the stand-in headers of this folder.
cmake_minimum_required(VERSION 3.24)
project(emulated LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS ${root}/cuda/*.cu)
set_source_files_properties(${kernels} faulty.cpp PROPERTIES LANGUAGE CXX
  COMPILE_OPTIONS "-xc++;-g1;-fsanitize=address,undefined;-fno-sanitize-recover=all")
pybind11_add_module(emulated NO_EXTRAS module.cpp scheduler.cpp faulty.cpp ${kernels})
target_include_directories(emulated PRIVATE . ${root} ${root}/cpp)
target_compile_options(emulated PRIVATE -O1 -fno-strict-aliasing)
target_link_options(emulated PRIVATE -fsanitize=address,undefined)
