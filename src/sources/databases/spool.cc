#include "sources/databases/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "base/ids.h"
#include "base/strings.h"
#include "engine/sql/quote.h"
#include "sources/databases/values.h"

namespace silt::sources::databases {
namespace {

constexpr size_t kSpoolBlockBytes = size_t{256} * 1024;

[[noreturn]] void FailOnScratch(const std::string& folder) {
  throw Error("cannot use a scratch file in {}: {}. Free some space, or set TMPDIR.", folder,
              std::generic_category().message(errno));
}

class LineProducer final : public engine::RowProducer {
 public:
  LineProducer(std::shared_ptr<Spool> spool, const Columns& columns, std::string origin)
      : spool_(std::move(spool)), origin_(std::move(origin)) {
    for (const Column& column : columns) {
      if (!column.is_excluded && schema::FindField(schema_, column.name) == nullptr) {
        schema_.push_back({column.name, column.type});
        places_.push_back(column.is_read ? std::optional(field_count_) : std::nullopt);
      } else if (column.is_read) {
        throw Error(
            "{0} has two columns named {1}, if letter case is ignored. Rename one in the database, "
            "or leave both out of the model, as in SELECT * EXCLUDE ({2}).",
            origin_, column.name, engine::QuoteName(column.name));
      }
      ++field_count_;
    }
  }

  const schema::Schema& schema() const override { return schema_; }
  schema::Field hidden_column() const override {
    return {"__silt_nothing", {schema::TypeId::kBoolean}};
  }
  int64_t EstimateRows() const override { return 1'000'000; }
  std::unique_ptr<engine::RowPass> StartPass(bool /*with_hidden*/) override {
    return std::make_unique<Pass>(*this);
  }

 private:
  struct Pass final : engine::RowPass {
    explicit Pass(LineProducer& owner) : producer(owner) {}
    std::unique_ptr<engine::RowReader> NewReader() override {
      return std::make_unique<Reader>(*this);
    }
    double FractionDone() const override { return 0; }

    LineProducer& producer;
    std::atomic<size_t> next_block = 0;
  };

  class Reader final : public engine::RowReader {
   public:
    explicit Reader(Pass& pass) : pass_(pass) {}

    size_t Fill(std::vector<engine::ColumnWriter>& columns, size_t capacity) override {
      size_t row = 0;
      for (; row < capacity; ++row) {
        if (rest_.empty() && !pass_.producer.spool_->Get(pass_.next_block++, block_)) {
          break;
        }
        rest_ = rest_.empty() ? block_ : rest_;
        const size_t end = rest_.find('\n');
        SplitFields(rest_.substr(0, end), fields_);
        rest_.remove_prefix(end + 1);
        WriteRow(columns, row);
      }
      return row;
    }

   private:
    void WriteRow(std::vector<engine::ColumnWriter>& columns, size_t row) {
      const schema::Schema& schema = pass_.producer.schema_;
      if (fields_.size() < pass_.producer.field_count_) {
        throw TransientError("the columns of {} changed while it was read", pass_.producer.origin_);
      }
      for (size_t i = 0; i < schema.size(); ++i) {
        const std::optional<size_t>& place = pass_.producer.places_[i];
        const std::string_view field = place ? fields_[*place] : kNullField;
        if (field != kNullField &&
            !WriteValue(columns[i], row, schema[i].type, Unescape(field, buffer_))) {
          throw Error(
              "the column {0} of {1} has the value {2}, which does not fit {3}. Give it another "
              "type in the source, as in types ({0} {4}).",
              schema[i].name, pass_.producer.origin_, ToText(Excerpt(Unescape(field, buffer_))),
              engine::SqlType(schema[i].type),
              schema[i].type.id == schema::TypeId::kString ? "BLOB" : "VARCHAR");
        }
      }
    }

    Pass& pass_;
    std::string block_;
    std::string_view rest_;
    std::vector<std::string_view> fields_;
    std::string buffer_;
  };

  std::shared_ptr<Spool> spool_;
  std::string origin_;
  schema::Schema schema_;
  std::vector<std::optional<size_t>> places_;  // Of each column's field, if it is read.
  size_t field_count_ = 0;
};

}  // namespace

Spool::Spool(engine::Session& session, Fetch fetch)
    : folder_(session.ScratchFolder()), fetch_(std::move(fetch)) {}

Spool::~Spool() {
  if (file_ >= 0) {
    close(file_);
  }
}

void Spool::Add(std::string_view lines, std::string_view more) {
  pending_.append(lines).append(more);
  if (pending_.size() >= kSpoolBlockBytes) {
    Grow();
  }
}

// Adds a block to the file, unless there are no more lines.
bool Spool::Grow() {
  if (failure_) {
    std::rethrow_exception(failure_);
  }
  try {
    while (fetch_ && pending_.size() < kSpoolBlockBytes) {
      if (!fetch_(pending_)) {
        fetch_ = nullptr;
      }
    }
  } catch (const Error&) {
    failure_ = std::current_exception();
    throw;
  }
  if (pending_.empty()) {
    return false;
  }
  if (file_ < 0) {
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
    const std::string path = folder_ + "/" + NewId();
    file_ = open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    unlink(path.c_str());
  }
  const int64_t start = ends_.empty() ? 0 : ends_.back();
  for (size_t done = 0; done < pending_.size();) {
    const ssize_t written = pwrite(file_, pending_.data() + done, pending_.size() - done,
                                   start + static_cast<off_t>(done));
    if (written <= 0) {
      FailOnScratch(folder_);
    }
    done += written;
  }
  ends_.push_back(start + std::ssize(pending_));
  for (size_t end = pending_.find('\n'); end != std::string::npos;
       end = pending_.find('\n', end + 1)) {
    ++line_count_;
  }
  pending_.clear();
  return true;
}

bool Spool::Get(size_t index, std::string& block) {
  int64_t start = 0;
  {
    const std::scoped_lock lock(mutex_);
    // What has been added in less than a block needs no file.
    if (!fetch_ && !failure_ && ends_.empty()) {
      block = index == 0 ? pending_ : "";
      return !block.empty();
    }
    while (ends_.size() <= index) {
      if (!Grow()) {
        return false;
      }
    }
    start = index == 0 ? 0 : ends_[index - 1];
    block.resize(ends_[index] - start);
  }
  for (size_t done = 0; done < block.size();) {
    const ssize_t count =
        pread(file_, block.data() + done, block.size() - done, start + static_cast<off_t>(done));
    if (count <= 0) {
      FailOnScratch(folder_);
    }
    done += count;
  }
  return true;
}

bool Spool::empty() {
  const std::scoped_lock lock(mutex_);
  return ends_.empty() && !Grow();
}

int64_t Spool::Drain() {
  const std::scoped_lock lock(mutex_);
  while (Grow()) {
  }
  return line_count_;
}

Spool::Fetch Interleave(std::vector<Spool::Fetch> fetches) {
  constexpr size_t kBytesInTurn = size_t{64} * 1024;
  return [fetches = std::move(fetches), taken = size_t{0}](std::string& block) mutable {
    for (const size_t size = block.size(); !fetches.empty(); fetches.pop_back()) {
      if (fetches.back()(block)) {
        if (taken += block.size() - size; taken >= kBytesInTurn) {
          std::ranges::rotate(fetches, fetches.end() - 1);
          taken = 0;
        }
        return true;
      }
    }
    return false;
  };
}

engine::Relation OfferLines(engine::Session& session, std::shared_ptr<Spool> spool,
                            const Columns& columns, const std::string& origin) {
  return session.Produce(std::make_shared<LineProducer>(std::move(spool), columns, origin),
                         "source");
}

}  // namespace silt::sources::databases
