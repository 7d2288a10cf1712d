#pragma once

struct __half {
  _Float16 value;
  __half() = default;
  __half(float x) : value(x) {}
  __half(double x) : value(x) {}
  operator float() const { return value; }
};
