// What the doubles of the vendors' libraries share.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>

#define REQUIRE(condition) \
  ((condition) ||          \
   (std::fprintf(stderr, "%s: broken rule: %s\n", __func__, #condition), std::abort(), false))

// From vendor_double.cpp, about the current device.
int double_device();
bool double_holds(const void* data, size_t bytes);
bool double_is_capturing(void* stream);
int double_enqueue(void* stream, std::function<void()> work);
