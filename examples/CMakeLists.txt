cmake_minimum_required(VERSION 3.16)
project(wildhash_examples LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(BUILD_SHARED_LIBS ON)  # search_by_text.py loads wildhash/libwildhash.so
add_subdirectory(../csrc wildhash)

add_executable(search_by_name search_by_name.c)
target_link_libraries(search_by_name PRIVATE wildhash::wildhash m)
