# Written by `warpcc shims`. Use it with -DCMAKE_PROJECT_INCLUDE=THIS_FILE.
#
# CMake gives clang the same flags for 80 and 80-virtual, and never asks it for PTX. This adds
# warpcc's flags, so that each target gets the images that its CUDA_ARCHITECTURES mean under nvcc.
include_guard(GLOBAL)

function(warpcc_choose_images target)
  get_property(archs TARGET ${target} PROPERTY CUDA_ARCHITECTURES)
  foreach(entry IN LISTS archs)
    if(entry MATCHES "^([0-9]+[a-z]?)(-virtual)?$")
      set(arch ${CMAKE_MATCH_1})
      set(flags --cuda-include-ptx=sm_${arch})
      if(NOT arch IN_LIST archs AND NOT "${arch}-real" IN_LIST archs)
        list(APPEND flags --no-cuda-include-sass=sm_${arch})
      endif()
      target_compile_options(${target} PRIVATE "$<$<COMPILE_LANG_AND_ID:CUDA,Clang>:${flags}>")
    endif()
  endforeach()
endfunction()

function(warpcc_visit directory)
  get_property(targets DIRECTORY "${directory}" PROPERTY BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_property(type TARGET ${target} PROPERTY TYPE)
    if(NOT type MATCHES "^(INTERFACE_LIBRARY|UTILITY)$")
      warpcc_choose_images(${target})
    endif()
  endforeach()
  get_property(children DIRECTORY "${directory}" PROPERTY SUBDIRECTORIES)
  foreach(child IN LISTS children)
    warpcc_visit("${child}")
  endforeach()
endfunction()

cmake_language(DEFER DIRECTORY "${CMAKE_SOURCE_DIR}" CALL warpcc_visit "${CMAKE_SOURCE_DIR}")
