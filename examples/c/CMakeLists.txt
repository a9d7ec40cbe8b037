# Builds the C examples against an installed gpuscope.
#
#   cmake -S examples/c -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
cmake_minimum_required(VERSION 3.24)
project(gpuscope_examples C)

find_package(PkgConfig REQUIRED)
find_package(OpenCL REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(GPUSCOPE REQUIRED IMPORTED_TARGET gpuscope>=0.3)

# With the shared library. Once installed, it finds the library wherever the prefix is moved to.
add_executable(runtime runtime.c)
target_link_libraries(runtime PkgConfig::GPUSCOPE OpenCL::OpenCL)
set_target_properties(runtime PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")

# With the static one. It is named by its path, since the linker would prefer the shared one.
find_library(GPUSCOPE_ARCHIVE libgpuscope.a HINTS ${GPUSCOPE_LIBDIR} REQUIRED)
list(REMOVE_ITEM GPUSCOPE_STATIC_LIBRARIES gpuscope)
add_executable(runtime_static runtime.c)
target_include_directories(runtime_static PRIVATE ${GPUSCOPE_INCLUDE_DIRS})
target_link_libraries(runtime_static ${GPUSCOPE_ARCHIVE} ${GPUSCOPE_STATIC_LIBRARIES} OpenCL::OpenCL)

add_executable(frames frames.c)
target_link_libraries(frames PkgConfig::GPUSCOPE Threads::Threads)

# A plugin needs only the header.
add_library(plugin MODULE plugin.c)
target_include_directories(plugin PRIVATE ${GPUSCOPE_INCLUDE_DIRS})

install(TARGETS runtime runtime_static)
