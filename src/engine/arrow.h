#pragma once

#include <cstdint>

struct ArrowArrayStream;

namespace silt::engine {

// A result in Arrow's memory. It outlasts the engine, and any thread may use it.
class ArrowRows {
 public:
  virtual ~ArrowRows() = default;
  virtual int64_t size() const = 0;
  // Any number of times, without copying. What is exported keeps the rows alive.
  virtual void Export(ArrowArrayStream& stream) const = 0;
};

}  // namespace silt::engine
