// cublas_api.h includes this for the name alone.
#pragma once
struct __nv_bfloat16;
