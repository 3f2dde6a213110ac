#pragma once

#include <map>
#include <mutex>

#include "duckdb/catalog/catalog.hpp"
#include "duckdb/catalog/catalog_entry/schema_catalog_entry.hpp"
#include "duckdb/parser/parsed_data/create_schema_info.hpp"
#include "duckdb/storage/database_size.hpp"
#include "duckdb/storage/storage_extension.hpp"
#include "duckdb/transaction/transaction.hpp"
#include "duckdb/transaction/transaction_manager.hpp"

// The parts of DuckDB's catalog interfaces that a catalog for reading must still fill in.
namespace silt::engine {

[[noreturn]] inline void RefuseWrite() {
  throw duckdb::BinderException(
      "silt cannot store this in the warehouse. Use CREATE TEMP to keep it for this command; a "
      "lasting view is a model of kind VIEW.");
}

class ReadOnlySchema : public duckdb::SchemaCatalogEntry {
 public:
  using Entry = duckdb::optional_ptr<duckdb::CatalogEntry>;
  using Transaction = duckdb::CatalogTransaction;
  using SchemaCatalogEntry::Scan;
  using SchemaCatalogEntry::SchemaCatalogEntry;

  void Scan(duckdb::ClientContext& /*context*/, duckdb::CatalogType entry_type,
            const std::function<void(duckdb::CatalogEntry&)>& visit) override {
    Scan(entry_type, visit);
  }

  Entry CreateFunction(Transaction /*t*/, duckdb::CreateFunctionInfo& /*info*/) override {
    RefuseWrite();
  }
  Entry CreateTable(Transaction /*t*/, duckdb::BoundCreateTableInfo& /*info*/) override {
    RefuseWrite();
  }
  Entry CreateView(Transaction /*t*/, duckdb::CreateViewInfo& /*info*/) override { RefuseWrite(); }
  Entry CreateSequence(Transaction /*t*/, duckdb::CreateSequenceInfo& /*info*/) override {
    RefuseWrite();
  }
  Entry CreateTableFunction(Transaction /*t*/, duckdb::CreateTableFunctionInfo& /*info*/) override {
    RefuseWrite();
  }
  Entry CreateCopyFunction(Transaction /*t*/, duckdb::CreateCopyFunctionInfo& /*info*/) override {
    RefuseWrite();
  }
  Entry CreatePragmaFunction(Transaction /*t*/,
                             duckdb::CreatePragmaFunctionInfo& /*info*/) override {
    RefuseWrite();
  }
  Entry CreateCollation(Transaction /*t*/, duckdb::CreateCollationInfo& /*info*/) override {
    RefuseWrite();
  }
  Entry CreateType(Transaction /*t*/, duckdb::CreateTypeInfo& /*info*/) override { RefuseWrite(); }
  Entry CreateIndex(Transaction /*t*/, duckdb::CreateIndexInfo& /*info*/,
                    duckdb::TableCatalogEntry& /*table*/) override {
    RefuseWrite();
  }
  void DropEntry(duckdb::ClientContext& /*c*/, duckdb::DropInfo& /*info*/) override {
    RefuseWrite();
  }
  void Alter(Transaction /*t*/, duckdb::AlterInfo& /*info*/) override { RefuseWrite(); }
};

class ReadOnlyCatalog : public duckdb::Catalog {
 public:
  using Context = duckdb::ClientContext;
  using Operator = duckdb::PhysicalOperator;
  using Planner = duckdb::PhysicalPlanGenerator;
  using Catalog::Catalog;
  using Catalog::Initialize;
  using Catalog::PlanDelete;
  using Catalog::PlanUpdate;

  void Initialize(bool /*load_builtin*/) override {}
  duckdb::DatabaseSize GetDatabaseSize(Context& /*c*/) override { return {}; }
  bool InMemory() override { return false; }
  std::string GetDBPath() override { return ""; }

  // A schema is a folder, which comes into being with its first table.
  duckdb::optional_ptr<duckdb::CatalogEntry> CreateSchema(
      duckdb::CatalogTransaction /*t*/, duckdb::CreateSchemaInfo& /*info*/) override {
    return nullptr;
  }
  void DropSchema(Context& /*c*/, duckdb::DropInfo& /*info*/) override {
    throw duckdb::BinderException("A schema is only a folder. Drop its tables with DROP TABLE.");
  }
  Operator& PlanCreateTableAs(Context& /*c*/, Planner& /*p*/, duckdb::LogicalCreateTable& /*op*/,
                              Operator& /*input*/) override {
    RefuseWrite();
  }
  Operator& PlanInsert(Context& /*c*/, Planner& /*p*/, duckdb::LogicalInsert& /*op*/,
                       duckdb::optional_ptr<Operator> /*input*/) override {
    RefuseWrite();
  }
  Operator& PlanDelete(Context& /*c*/, Planner& /*p*/, duckdb::LogicalDelete& /*op*/,
                       Operator& /*input*/) override {
    RefuseWrite();
  }
  Operator& PlanUpdate(Context& /*c*/, Planner& /*p*/, duckdb::LogicalUpdate& /*op*/,
                       Operator& /*input*/) override {
    RefuseWrite();
  }
};

class ReadOnlyTransactions final : public duckdb::TransactionManager {
 public:
  using TransactionManager::TransactionManager;

  duckdb::Transaction& StartTransaction(duckdb::ClientContext& context) override {
    auto transaction = std::make_unique<duckdb::Transaction>(*this, context);
    const std::scoped_lock lock(mutex_);
    auto& slot = open_[transaction.get()];
    slot = std::move(transaction);
    return *slot;
  }
  duckdb::ErrorData CommitTransaction(duckdb::ClientContext& /*context*/,
                                      duckdb::Transaction& transaction) override {
    RollbackTransaction(transaction);
    return {};
  }
  void RollbackTransaction(duckdb::Transaction& transaction) override {
    const std::scoped_lock lock(mutex_);
    open_.erase(&transaction);
  }
  void Checkpoint(duckdb::ClientContext& /*context*/, bool /*force*/) override {}

 private:
  std::mutex mutex_;
  std::map<duckdb::Transaction*, std::unique_ptr<duckdb::Transaction>> open_;
};

}  // namespace silt::engine
