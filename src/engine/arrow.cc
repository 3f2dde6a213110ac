// Rows to and from Arrow's C stream interface.

#include "engine/arrow.h"

#include "duckdb/common/arrow/arrow_appender.hpp"
#include "duckdb/common/arrow/arrow_converter.hpp"
#include "duckdb/function/table/arrow.hpp"
#include "engine/result.h"

namespace silt::engine {
namespace {

// Makes `loan` an ArrowSchema or ArrowArray that shares the memory of `original`. A consumer may
// release each of its parts by itself.
template <typename Node>
void Lend(const Node& original, const std::shared_ptr<const void>& owner, Node& loan) {
  struct Parts {
    std::shared_ptr<const void> owner;
    std::vector<Node> nodes;  // The children, and then the dictionary.
    std::vector<Node*> pointers;
  };
  const auto count = static_cast<size_t>(original.n_children);
  auto parts = std::make_unique<Parts>(owner, std::vector<Node>(count + 1));
  loan = original;
  for (size_t i = 0; i < count; ++i) {
    Lend(*original.children[i], owner, parts->nodes[i]);
    parts->pointers.push_back(&parts->nodes[i]);
  }
  if (original.dictionary != nullptr) {
    Lend(*original.dictionary, owner, parts->nodes.back());
    loan.dictionary = &parts->nodes.back();
  }
  loan.children = parts->pointers.data();
  loan.private_data = parts.release();
  loan.release = [](Node* self) {
    const std::unique_ptr<Parts> own(static_cast<Parts*>(self->private_data));
    for (Node& node : own->nodes) {
      if (node.release != nullptr) {
        node.release(&node);
      }
    }
    self->release = nullptr;
  };
}

struct HeldBatches final : ArrowRows, std::enable_shared_from_this<HeldBatches> {
  struct Cursor {
    std::shared_ptr<const HeldBatches> rows;
    size_t next = 0;
  };

  int64_t size() const override { return row_count; }

  void Export(ArrowArrayStream& stream) const override {
    stream.private_data = std::make_unique<Cursor>(shared_from_this()).release();
    stream.get_schema = [](ArrowArrayStream* self, ArrowSchema* out) {
      const auto& rows = static_cast<Cursor*>(self->private_data)->rows;
      Lend(rows->schema.arrow_schema, rows, *out);
      return 0;
    };
    stream.get_next = [](ArrowArrayStream* self, ArrowArray* out) {
      auto& [rows, next] = *static_cast<Cursor*>(self->private_data);
      out->release = nullptr;
      if (next < rows->batches.size()) {
        Lend(rows->batches[next++].arrow_array, rows, *out);
      }
      return 0;
    };
    stream.get_last_error = [](ArrowArrayStream* /*self*/) -> const char* { return nullptr; };
    stream.release = [](ArrowArrayStream* self) {
      const std::unique_ptr<Cursor> cursor(static_cast<Cursor*>(self->private_data));
      self->release = nullptr;
    };
  }

  duckdb::ArrowSchemaWrapper schema;
  std::deque<duckdb::ArrowArrayWrapper> batches;
  int64_t row_count = 0;
};

class GivenStream final : public duckdb::ArrowScanFactory {
 public:
  explicit GivenStream(ArrowArrayStream& stream) : stream_(stream) {}

  void GetSchema(ArrowSchema& schema) override {
    if (stream_.release == nullptr || stream_.get_schema(&stream_, &schema) != 0) {
      throw duckdb::InvalidInputException("the Arrow stream gives no schema");
    }
  }

  duckdb::unique_ptr<duckdb::ArrowArrayStreamWrapper> ProduceStream(
      duckdb::ArrowStreamParameters& /*wanted*/) override {
    auto taken = duckdb::make_uniq<duckdb::ArrowArrayStreamWrapper>();
    taken->arrow_array_stream = stream_;
    stream_.release = nullptr;
    return taken;
  }

 private:
  ArrowArrayStream& stream_;
};

}  // namespace

std::shared_ptr<const ArrowRows> Session::ToArrow(std::string_view sql) {
  // Few enough that their text fits Arrow's 32-bit offsets.
  constexpr size_t kBatchRows = 32'768;
  const OrderKept order_kept(*client_);
  Result result(*client_, sql, true);
  if (!result.has_rows()) {
    result.ForEachChunk([](duckdb::DataChunk& /*chunk*/) {});
    return nullptr;
  }
  const auto rows = std::make_shared<HeldBatches>();
  duckdb::ClientContext& context = *client_->connection().context;
  duckdb::ClientProperties options = context.GetClientProperties();
  duckdb::ArrowConverter::ToArrowSchema(&rows->schema.arrow_schema, result.types(), result.names(),
                                        options);
  const auto extensions =
      duckdb::ArrowTypeExtensionData::GetExtensionTypes(context, result.types());
  std::optional<duckdb::ArrowAppender> appender;
  const auto finish_batch = [&] {
    if (appender) {
      rows->batches.emplace_back().arrow_array = appender->Finalize();
      appender.reset();
    }
  };
  result.ForEachChunk([&](duckdb::DataChunk& chunk) {
    if (!appender) {
      appender.emplace(result.types(), chunk.size(), options, extensions);
    }
    appender->Append(chunk, 0, chunk.size(), chunk.size());
    rows->row_count += static_cast<int64_t>(chunk.size());
    if (appender->RowCount() >= kBatchRows) {
      finish_batch();
    }
  });
  finish_batch();
  return rows;
}

Relation Session::FromArrow(ArrowArrayStream& stream) {
  const std::string view = fmt::format("__silt_arrow_{}", client_->NextId());
  try {
    client_->connection()
        .TableFunction("arrow_scan_dumb", {}, {}, duckdb::make_shared_ptr<GivenStream>(stream))
        ->CreateView(duckdb::Identifier(view), true, true);
  } catch (const std::exception& error) {
    throw Error("cannot read the Arrow data: {}", duckdb::ErrorData(error).RawMessage());
  }
  const std::shared_ptr<void> dropper(
      nullptr, [&](void* /*nothing*/) { client_->connection().Query("DROP VIEW " + view); });
  const OrderKept order_kept(*client_);
  return Materialize("FROM " + view);
}

}  // namespace silt::engine
