#include "engine/scan/catalog.h"

#include "base/strings.h"
#include "duckdb/catalog/catalog_entry/scalar_macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/table_macro_catalog_entry.hpp"
#include "duckdb/catalog/catalog_entry/view_catalog_entry.hpp"
#include "duckdb/parser/parsed_data/create_view_info.hpp"
#include "duckdb/planner/tableref/bound_at_clause.hpp"
#include "engine/client.h"
#include "engine/scan/read_only_catalog.h"
#include "engine/scan/stacked_views.h"
#include "engine/scan/table_entry.h"
#include "engine/sql/dialect.h"
#include "engine/sql/parse.h"
#include "lake/history.h"

namespace silt::engine {
namespace {

using duckdb::CatalogEntry;
using duckdb::CatalogType;
using duckdb::ClientContext;
using duckdb::optional_ptr;

lake::SnapshotPtr TravelTo(const lake::SnapshotPtr& latest, const duckdb::BoundAtClause& at) {
  const bool by_version = at.Unit() == "VERSION";
  const auto moment = at.GetValue().DefaultTryCastAs(
      by_version ? duckdb::LogicalType::BIGINT : duckdb::LogicalType::TIMESTAMP_TZ);
  if (!moment || moment->IsNull()) {
    throw Error("{} is no {}", at.GetValue().ToSQLString(), Lower(Spelled(at.Unit())));
  }
  const auto number = moment->GetValueUnsafe<int64_t>();
  const int64_t version = by_version ? number : lake::VersionAt(*latest, number);
  return version == latest->version() ? latest : latest->table()->At(version);
}

std::vector<TableName> TablesAndViews(const Warehouse& warehouse) {
  std::vector<TableName> names = warehouse.ListTables();
  std::ranges::copy_if(warehouse.ListViews(), std::back_inserter(names),
                       [](const TableName& name) { return !NameFault(name); });
  return names;
}

// A folder of the warehouse, "delta" for tables named by path, or the home of one Relation.
class Schema final : public ReadOnlySchema {
 public:
  Schema(Client& client, duckdb::Catalog& parent, duckdb::CreateSchemaInfo& info)
      : ReadOnlySchema(parent, info), client_(client) {}

  optional_ptr<CatalogEntry> LookupEntry(duckdb::CatalogTransaction /*transaction*/,
                                         const duckdb::EntryLookupInfo& lookup) override {
    const CatalogType type = lookup.GetCatalogType();
    const auto entry = client_.Guard([&] {
      return type == CatalogType::TABLE_ENTRY || type == CatalogType::VIEW_ENTRY
                 ? Find(lookup.GetEntryName(), lookup.GetAtClause().get())
                 : FindMacro(lookup.GetEntryName(), type);
    });
    return entry ? &client_.KeepForStatement(entry) : nullptr;
  }

  // For information_schema and its kin. A table that cannot be read is not shown.
  void Scan(CatalogType type, const std::function<void(CatalogEntry&)>& visit) override {
    if (type != CatalogType::TABLE_ENTRY && type != CatalogType::VIEW_ENTRY) {
      return;
    }
    for (const TableName& table : TablesAndViews(client_.warehouse())) {
      try {
        if (SchemaOf(table) == Spelled(name)) {
          visit(client_.KeepForStatement(Find(table.back(), nullptr)));
        }
      } catch (const Error&) {
        continue;
      }
    }
  }
  using ReadOnlySchema::Scan;

  static std::string SchemaOf(TableName table) {
    table.pop_back();
    return table.empty() ? DEFAULT_SCHEMA : Join(table, ".");
  }

 private:
  std::shared_ptr<CatalogEntry> Find(const std::string& entry_name,
                                     const duckdb::BoundAtClause* at) {
    if (const RelationSource* source = client_.FindRelation(Spelled(name))) {
      if (const auto* spec = std::get_if<std::shared_ptr<const ScanSpec>>(source)) {
        return MakeScanEntry(client_, *this, entry_name, *spec);
      }
      if (const auto* query = std::get_if<std::string>(source)) {
        return MakeView(entry_name, ParseOneQuery(client_.Respell(*query)));
      }
      if (const auto* held = std::get_if<std::shared_ptr<const HeldRows>>(source)) {
        return MakeHeldEntry(client_, *this, entry_name, *held);
      }
      return MakeProducerEntry(client_, *this, entry_name,
                               std::get<std::shared_ptr<RowProducer>>(*source));
    }
    TableName table = Split(Spelled(name), '.');
    table.push_back(entry_name);
    auto entry = FindTable(table, at);
    // DuckDB looks for a name without a schema in its default one.
    return !entry && name == DEFAULT_SCHEMA ? FindTable({entry_name}, at) : entry;
  }

  // Made only when called, so that a macro may read a table that does not exist yet.
  std::shared_ptr<CatalogEntry> FindMacro(const std::string& macro_name, CatalogType type) {
    const auto found = client_.database().macros().find(Lower(macro_name));
    if (name != DEFAULT_SCHEMA || found == client_.database().macros().end()) {
      return nullptr;
    }
    const auto info = ParseMacro(client_.Respell(found->second));
    for (const auto& overload : info->macros) {
      for (duckdb::LogicalType& parameter : overload->types) {
        if (parameter.id() == duckdb::LogicalTypeId::UNBOUND) {
          parameter = duckdb::UnboundType::TryDefaultBind(parameter);
        }
      }
    }
    if (info->macros[0]->type == duckdb::MacroType::TABLE_MACRO) {
      return type == CatalogType::TABLE_FUNCTION_ENTRY
                 ? std::make_shared<duckdb::TableMacroCatalogEntry>(catalog, *this, *info)
                 : nullptr;
    }
    return type == CatalogType::SCALAR_FUNCTION_ENTRY
               ? std::make_shared<duckdb::ScalarMacroCatalogEntry>(catalog, *this, *info)
               : nullptr;
  }

  std::shared_ptr<CatalogEntry> MakeView(const std::string& view_name,
                                         duckdb::unique_ptr<duckdb::SelectStatement> query) {
    duckdb::CreateViewInfo info(*this, duckdb::Identifier(view_name));
    info.query = std::move(query);
    return std::make_shared<duckdb::ViewCatalogEntry>(catalog, *this, info);
  }

  std::shared_ptr<CatalogEntry> FindTable(const TableName& table, const duckdb::BoundAtClause* at) {
    Warehouse& warehouse = client_.warehouse();
    if (const auto query = warehouse.ViewQuery(table)) {
      if (at != nullptr) {
        throw Error("{} is a view, which has no versions", DisplayName(table));
      }
      return MakeView(table.back(), ParseView(client_, *query));
    }
    if (!IsPathName(table) && NameFault(table)) {
      return nullptr;
    }
    const lake::SnapshotPtr latest = warehouse.Pinned(warehouse.TableNamed(table));
    if (!latest) {
      return nullptr;
    }
    auto spec =
        std::make_shared<ScanSpec>(ScanSpec::Of(at != nullptr ? TravelTo(latest, *at) : latest));
    spec->records_read = at == nullptr;
    auto entry = MakeScanEntry(client_, *this, table.back(), std::move(spec));
    if (const auto& description = latest->metadata().description) {
      entry->comment = *description;
    }
    return entry;
  }

  Client& client_;
};

class Catalog final : public ReadOnlyCatalog {
 public:
  explicit Catalog(duckdb::AttachedDatabase& attached) : ReadOnlyCatalog(attached) {}

  std::string GetCatalogType() override { return kCatalogName; }
  bool SupportsTimeTravel() const override { return true; }
  bool CheckAmbiguousCatalogOrSchema(ClientContext& /*context*/,
                                     const duckdb::Identifier& /*schema*/) override {
    return false;
  }

  // Every schema exists. Whether it holds a table shows when that is looked up.
  optional_ptr<duckdb::SchemaCatalogEntry> LookupSchema(duckdb::CatalogTransaction transaction,
                                                        const duckdb::EntryLookupInfo& lookup,
                                                        duckdb::OnEntryNotFound /*mode*/) override {
    Client* client = Client::Find(transaction.context);
    return client == nullptr ? nullptr : &SchemaNamed(*client, lookup.GetEntryName());
  }

  void ScanSchemas(ClientContext& context,
                   std::function<void(duckdb::SchemaCatalogEntry&)> visit) override {
    Client& client = Client::Of(context);
    std::set<std::string> names;
    for (const TableName& table : TablesAndViews(client.warehouse())) {
      names.insert(Schema::SchemaOf(table));
    }
    for (const std::string& name : names) {
      visit(SchemaNamed(client, name));
    }
  }

 private:
  Schema& SchemaNamed(Client& client, const std::string& name) {
    duckdb::CreateSchemaInfo info;
    info.SetQualifiedName(duckdb::QualifiedName({}, duckdb::Identifier(name), {}));
    if (name.starts_with(kRelationSchemaPrefix)) {
      return client.KeepForStatement(std::make_shared<Schema>(client, *this, info));
    }
    const std::scoped_lock lock(client.schemas_mutex);
    std::shared_ptr<void>& entry = client.schemas[name];
    if (!entry) {
      entry = std::make_shared<Schema>(client, *this, info);
    }
    return *std::static_pointer_cast<Schema>(entry);
  }
};

// DuckDB's last resort for a name, where it would otherwise suggest its own system tables.
duckdb::unique_ptr<duckdb::TableRef> FailMissing(
    ClientContext& context, duckdb::ReplacementScanInput& input,
    optional_ptr<duckdb::ReplacementScanData> /*data*/) {
  TableName table = Spelled(input.name.Path());
  std::erase_if(table, [](const auto& part) { return part.empty() || part == kCatalogName; });
  Client& client = Client::Of(context);
  client.Guard([&] { client.warehouse().FailMissing(table); });
  return nullptr;
}

}  // namespace

void RegisterCatalog(duckdb::DatabaseInstance& instance) {
  auto extension = duckdb::make_shared_ptr<duckdb::StorageExtension>();
  extension->attach = [](optional_ptr<duckdb::StorageExtensionInfo> /*info*/, ClientContext& /*c*/,
                         duckdb::AttachedDatabase& attached, const std::string& /*name*/,
                         duckdb::AttachInfo& /*attach*/, duckdb::AttachOptions& /*options*/)
      -> duckdb::unique_ptr<duckdb::Catalog> { return duckdb::make_uniq<Catalog>(attached); };
  extension->create_transaction_manager =
      [](optional_ptr<duckdb::StorageExtensionInfo> /*info*/, duckdb::AttachedDatabase& attached,
         duckdb::Catalog& /*catalog*/) -> duckdb::unique_ptr<duckdb::TransactionManager> {
    return duckdb::make_uniq<ReadOnlyTransactions>(attached);
  };
  duckdb::StorageExtension::Register(instance.config, kCatalogName, std::move(extension));
  instance.config.replacement_scans.emplace_back(FailMissing);
}

}  // namespace silt::engine
