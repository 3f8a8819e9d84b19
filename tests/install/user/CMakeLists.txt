cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(nicd 0.1 REQUIRED)

add_executable(shared main.c)
target_link_libraries(shared nicd::nicd)

add_executable(static main.c)
target_link_libraries(static nicd::static)

add_executable(streams streams.c)
target_link_libraries(streams nicd::streams)
