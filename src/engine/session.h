#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/analysis/column_origin.h"
#include "engine/arrow.h"
#include "engine/database.h"
#include "engine/scan/row_producer.h"
#include "engine/scan/scan_spec.h"

namespace silt::engine {

class Client;

// Describe sets this key in the metadata of a timestamp column that is finer than Delta's.
inline constexpr const char* kNanosecondsKey = "silt.nanoseconds";
// And this one in that of text with a collation.
inline constexpr const char* kCollatedKey = "silt.collated";

// The tag of an add action that holds the digest of the file's bytes.
inline constexpr const char* kDigestTag = "silt.xxh128";

class OutOfMemoryError : public Error {
 public:
  using Error::Error;
};

// Values in DuckDB's text form. Nothing stands for NULL.
using Row = std::vector<std::optional<std::string>>;

// 0 for NULL.
int64_t IntegerOf(const std::optional<std::string>& value);

struct ResultColumn {
  enum class Form : uint8_t { kText, kNumber, kBoolean, kJson };
  std::string name;
  Form form = Form::kText;
};

// Receives a result row by row.
class ResultSink {
 public:
  virtual ~ResultSink() = default;
  // Whether lists, maps and structs should come as JSON.
  virtual bool wants_json() const { return false; }
  virtual void Begin(const std::vector<ResultColumn>& columns) = 0;
  virtual void Add(const std::vector<std::optional<std::string_view>>& row) = 0;
  virtual void End() = 0;
};

// What a Relation stands for, if it is a scan or a query.
struct Origin {
  std::shared_ptr<const ScanSpec> scan;
  std::optional<std::string> query;
};

// How a query's rows become Parquet files.
struct WriteSpec {
  std::string table_root;
  std::string folder;  // Below the root, or empty.
  // The query's first columns, which are stored, under their physical names.
  schema::Schema columns;
  schema::ColumnMapping mapping = schema::ColumnMapping::kNone;
  // The physical names of its last columns, which give partition values as text. Rows of one
  // partition should come together.
  std::vector<std::string> partition_columns;
  // The physical paths of the columns that get statistics.
  std::vector<std::vector<std::string>> indexed_columns;
  std::string codec = "snappy";
  int64_t target_file_bytes = 0;
  // Whether Iceberg's readers will read the files too. They find columns by the ids that `columns`
  // have, and take the bounds of timestamps for exact.
  bool is_for_iceberg = false;
  // Whether files must follow the query's order exactly, at the price of using one thread.
  bool keeps_order = false;
  // Called, one at a time, with each file's location before the file is made.
  std::function<void(const std::string&)> on_create;
};

// average(sum DECIMAL(38, s), count, is_narrow) gives just what avg does for values with that sum.
// They are narrow if they fit 16 bits.
inline constexpr const char* kAverageFunction = "__silt_average";

// decimal_text(bytes BLOB, scale SMALLINT) is DecimalText of base/decimal_text.h.
inline constexpr const char* kDecimalTextFunction = "__silt_decimal_text";

struct FunctionFacts {
  enum class Kind : uint8_t { kPlain, kVolatile, kAggregate, kMacro };
  struct Overload {
    std::vector<std::string> parameters;
    std::string body;
    bool is_typed = false;
  };

  Kind kind = Kind::kPlain;
  std::vector<Overload> overloads;  // Of a macro.
};

// One line of work on a database, such as a model's run or a user's script. It has its own
// connection, clock, pinned table versions, read set and temporary relations, so sessions on
// different threads do not disturb each other. One thread at a time may call it, except where
// noted. SQL that fails throws SqlError, or whatever silt's own code threw beneath it.
class Session {
 public:
  explicit Session(Database& database);
  ~Session();

  Database& database() const;
  storage::Storage& storage() const;
  Warehouse& warehouse() const;
  // For the engine's own parts.
  Client& client() const { return *client_; }

  void Execute(std::string_view sql);
  // For small results.
  std::vector<Row> Query(std::string_view sql);
  // The first `count` rows, each as "a = 1, b = x", for messages.
  std::vector<std::string> ShowRows(std::string_view query, int count);
  // The first value of the first row, or 0 if there is none.
  int64_t QueryInteger(std::string_view sql);
  // Runs a user's statement. The sink is called only if the statement gives rows.
  void Stream(std::string_view sql, ResultSink& sink);
  // The same into memory. Null if the statement gives no rows.
  std::shared_ptr<const ArrowRows> ToArrow(std::string_view sql);
  // The query's columns, in the table types that hold them. `own_types` gets DuckDB's.
  schema::Schema Describe(std::string_view query, std::vector<std::string>* own_types = nullptr);

  // What each output is made from, where the query reads a StandIn. See column_origin.h.
  std::vector<ColumnOrigin> TraceColumns(std::string_view query);
  // A source without rows that has these columns of `rows`, and their _metadata if they have that.
  Relation StandIn(const std::string& rows, const schema::Schema& columns);
  // The column _metadata, if `rows`, which is SQL to follow FROM, has one that `*` leaves out.
  std::optional<schema::Field> HiddenMetadata(const std::string& rows,
                                              const schema::Schema& columns);

  // The table function that reads one Parquet file through silt's storage.
  static std::string ReadParquet(const std::string& path);
  // The one that lists its column chunks.
  static std::string ReadParquetFooter(const std::string& path);
  // For several, whose columns are matched by name.
  static std::string ReadParquetFiles(const std::vector<std::string>& paths);
  void WriteParquet(std::string_view query, const std::string& path);

  // Runs the query into a temporary table, which spills beyond the memory limit.
  Relation Materialize(std::string_view query, int64_t* row_count = nullptr);
  // The same for a stream, which it takes over if it gets to read it.
  Relation FromArrow(ArrowArrayStream& stream);
  // `name` is what columns can be qualified with.
  Relation Scan(ScanSpec spec, std::string_view name = "rows");
  Relation Produce(std::shared_ptr<RowProducer> producer, std::string_view name);
  Relation Name(Expansion expansion, std::string_view name);
  // These columns of the query, with these types, under the name `source`. If `has_metadata`, its
  // column _metadata is there too, and `*` leaves that out.
  Relation AsSource(Expansion expansion, const schema::Schema& columns, bool has_metadata);
  // Empty for a name that is no Relation's.
  Origin OriginOf(const TableName& name) const;
  // The files are durable when it returns.
  std::vector<schema::DataFile> WriteFiles(std::string_view query, const WriteSpec& spec);
  // Gathers a query's (kFileColumn, kRowColumn) pairs by file.
  std::map<size_t, schema::RowSet> CollectRows(std::string_view query);

  // `name` is in lower case. One that is no scalar or aggregate function counts as plain.
  const FunctionFacts& LookUpFunction(const std::string& name);

  bool HasMacro(const std::string& name) const;
  // Fixes current_timestamp from now on. Nothing goes back to that of the options.
  void SetClock(std::optional<int64_t> micros);
  // Has all operators that can do so spill to disk, for as long as the result lives. DuckDB runs
  // out of memory where it expects a hash table to fit that just does not.
  [[nodiscard]] std::shared_ptr<void> SpillAlways();
  // Leaves DuckDB one thread for as long as the result lives. Each has hash tables and buffers that
  // cannot spill.
  [[nodiscard]] std::shared_ptr<void> UseOneThread();
  // From now on, each statement waits until it can have the memory to itself. Returns whether that
  // is a change, and may help because batches have been running side by side.
  bool RunAlone();
  // A folder on the local disk that is removed with the database.
  std::string ScratchFolder() const;
  int threads() const;
  int64_t memory_limit_bytes() const;
  // How many data files scans have opened.
  int64_t files_opened() const;

  // Any thread may call these three.
  std::optional<double> FractionDone() const;
  // Ends the statement under way. It is safe in a signal handler.
  void Interrupt();
  bool is_cancelled() const;

 private:
  std::unique_ptr<Client> client_;
};

// A query that gives `rows`, a JSON array of objects, as these columns.
std::string RowsQuery(const schema::Schema& columns, const Json& rows);
// With columns written as in CREATE TABLE.
std::string RowsQuery(std::string_view columns, const Json& rows);

}  // namespace silt::engine
