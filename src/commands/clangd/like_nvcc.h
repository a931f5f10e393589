// Written by `warpcc clangd`. nvcc gives these functions to host code too, and clang only to
// device code. They are for reading code: nothing defines them.
#pragma once
#pragma clang system_header

#define WARPCC_PAIR(R, A, B) __host__ R min(A, B); __host__ R max(A, B);
#define WARPCC_MIX(WIDE, OTHER)                                   \
  WARPCC_PAIR(WIDE, WIDE, WIDE) WARPCC_PAIR(OTHER, OTHER, OTHER)  \
  WARPCC_PAIR(WIDE, WIDE, OTHER) WARPCC_PAIR(WIDE, OTHER, WIDE)
WARPCC_MIX(unsigned, int)
WARPCC_MIX(unsigned long, long)
WARPCC_MIX(unsigned long long, long long)
WARPCC_MIX(double, float)

// As templates, these give way to a C library that has them.
#define WARPCC_ONE(T, NAME, ...) template <class = void> __host__ T NAME(__VA_ARGS__);
#define WARPCC_MATH(NAME) WARPCC_ONE(double, NAME, double) WARPCC_ONE(float, NAME##f, float)
WARPCC_MATH(rsqrt) WARPCC_MATH(rcbrt) WARPCC_MATH(sinpi) WARPCC_MATH(cospi)
WARPCC_MATH(erfinv) WARPCC_MATH(erfcinv) WARPCC_MATH(erfcx)
WARPCC_MATH(normcdf) WARPCC_MATH(normcdfinv)
WARPCC_ONE(void, sincospi, double, double*, double*)
WARPCC_ONE(void, sincospif, float, float*, float*)

#undef WARPCC_PAIR
#undef WARPCC_MIX
#undef WARPCC_ONE
#undef WARPCC_MATH
