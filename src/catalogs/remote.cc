#include "catalogs/remote.h"

#include "base/strings.h"
#include "storage/path.h"

namespace silt::catalogs {

RemoteName RemoteName::Of(const lake::TableName& model) {
  return {model.size() == 1 ? std::vector<std::string>{"main"}
                            : std::vector<std::string>(model.begin(), model.end() - 1),
          model.back()};
}

std::string RemoteName::FlatSchema() const {
  return Join(schema, "_");
}

std::string RemoteName::ToString() const {
  return Join(schema, ".") + "." + table;
}

Remotes::Remotes(const project::Catalogs& catalogs) {
  for (const auto& [name, settings] : catalogs) {
    by_name[name] = {settings, settings.type == "glue"    ? MakeGlueCatalog(settings)
                               : settings.type == "unity" ? MakeUnityCatalog(settings)
                                                          : MakeRestCatalog(settings)};
  }
}

Remote* Remotes::Find(const std::string& name) const {
  const auto found = by_name.find(Lower(name));
  return found == by_name.end() ? nullptr : found->second.remote.get();
}

std::string UriOfRoot(const lake::Table& table) {
  return (storage::IsUrl(table.root()) ? "" : "file://") + table.root();
}

bool IsRootOf(const std::string& uri, const lake::Table& table) {
  return storage::Resolve("/", uri) == table.root() ||
         storage::Resolve("/", storage::PercentDecode(uri)) == table.root();
}

void FailForOtherTable(const project::CatalogSettings& catalog, const RemoteName& name,
                       const std::string& location) {
  throw Error(
      "the catalog {} has another table named {}, which lies at {}. Drop that entry there, rename "
      "the model, or give the catalog register: false.",
      catalog.name, name.ToString(), location);
}

std::string HiveTypeOf(const schema::DataType& type) {
  using enum schema::TypeId;
  static const std::map<schema::TypeId, std::string> kOwnNames = {
      {kByte, "tinyint"}, {kShort, "smallint"}, {kInteger, "int"},  {kLong, "bigint"},
      {kArray, "array"},  {kMap, "map"},        {kStruct, "struct"}};
  std::vector<std::string> parts;
  parts.reserve(type.children.size());
  for (const schema::Field& child : type.children) {
    parts.push_back((type.id == kStruct ? child.name + ":" : "") + HiveTypeOf(child.type));
  }
  return (kOwnNames.contains(type.id) ? kOwnNames.at(type.id) : schema::PrimitiveName(type)) +
         (type.IsNested() ? "<" + Join(parts, ",") + ">" : "");
}

void UseVended(const Formats& formats, const std::string& location, storage::Grant grant,
               std::function<storage::Grant()> renew) {
  // Those for one of the warehouse's own tables might not let its model write.
  if (!grant.variables.empty() && storage::IsUrl(location) &&
      storage::Relative(formats.database.options().warehouse, location) == location) {
    storage::UseGrant(location, std::move(grant), std::move(renew));
  }
}

}  // namespace silt::catalogs
