// The extension module silt._core. It is built once for each line of Python, so it holds no logic.

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "api/job.h"
#include "base/version.h"
#include "duckdb/common/arrow/arrow.hpp"

namespace {

namespace nb = nanobind;
using silt::api::Connection;
using silt::api::Job;

constexpr const char* kCapsuleName = "arrow_array_stream";

struct Rows {
  std::shared_ptr<const silt::engine::ArrowRows> held;
};

nb::capsule Export(const Rows& rows) {
  auto stream = std::make_unique<ArrowArrayStream>();
  rows.held->Export(*stream);
  return {stream.release(), kCapsuleName, [](void* address) noexcept {
            const std::unique_ptr<ArrowArrayStream> own(static_cast<ArrowArrayStream*>(address));
            if (own->release != nullptr) {
              own->release(own.get());
            }
          }};
}

void Start(Job* self, const Connection* connection, std::string request,
           const std::map<std::string, nb::capsule>& capsules) {
  std::map<std::string, ArrowArrayStream*> streams;
  for (const auto& [name, capsule] : capsules) {
    streams[name] = static_cast<ArrowArrayStream*>(capsule.data(kCapsuleName));
  }
  new (self) Job(connection != nullptr ? *connection : Connection(), std::move(request), streams);
}

}  // namespace

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param): the macro's own.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = silt::kVersion;
  nb::class_<Rows>(module, "Rows")
      .def("__len__", [](const Rows& rows) { return rows.held->size(); })
      .def("export", Export);
  nb::class_<Connection>(module, "Connection")
      .def(nb::init<>())
      .def("fork", &Connection::Fork, nb::call_guard<nb::gil_scoped_release>());
  nb::class_<Job>(module, "Job")
      .def("__init__", Start, nb::arg().none(), nb::arg(), nb::arg())
      .def("wait", &Job::Wait, nb::call_guard<nb::gil_scoped_release>())
      .def("cancel", &Job::Cancel)
      .def("reply", &Job::reply)
      .def("rows", [](const Job& job) {
        return job.rows() ? std::optional(Rows{job.rows()}) : std::nullopt;
      });
}
