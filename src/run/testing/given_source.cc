#include "run/testing/given_source.h"

#include "engine/sql/quote.h"

namespace silt::run {
namespace {

class GivenFeed final : public sources::Feed {
 public:
  GivenFeed(engine::Session& session, std::optional<std::string> query)
      : session_(session), query_(std::move(query)) {}

  sources::Pending Preview() override { return {.has_work = query_.has_value()}; }
  bool Next() override { return query_ && !std::exchange(is_done_, true); }
  std::optional<engine::Relation> Rows() override { return GivenAsSource(session_, *query_); }
  sources::BatchEnd Finish(table::Change& /*change*/, table::Progress& /*progress*/) override {
    return {{.read = session_.QueryInteger("SELECT count(*) FROM " + engine::Enclose(*query_))}};
  }
  std::string Close() override { return ""; }

 private:
  engine::Session& session_;
  std::optional<std::string> query_;
  bool is_done_ = false;
};

class GivenSource final : public sources::Source {
 public:
  GivenSource(std::optional<std::string> query, bool gives_change_rows)
      : query_(std::move(query)), gives_change_rows_(gives_change_rows) {}

  bool gives_change_rows() const override { return gives_change_rows_; }
  std::string Fingerprint(engine::Session& /*session*/) const override {
    return query_.value_or("");
  }
  std::unique_ptr<sources::Feed> Open(const sources::FeedRequest& request) const override {
    return std::make_unique<GivenFeed>(request.session, query_);
  }

 private:
  std::optional<std::string> query_;
  bool gives_change_rows_;
};

}  // namespace

engine::Relation GivenAsSource(engine::Session& session, const std::string& query) {
  schema::Schema columns = session.Describe(query);
  const bool has_metadata = std::erase_if(columns, [](const schema::Field& column) {
                              return column.name == "_metadata";
                            }) > 0;
  return session.AsSource({query}, columns, has_metadata);
}

std::unique_ptr<sources::Source> MakeGivenSource(std::optional<std::string> query,
                                                 bool gives_change_rows) {
  return std::make_unique<GivenSource>(std::move(query), gives_change_rows);
}

}  // namespace silt::run
