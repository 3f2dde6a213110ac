#pragma once

#include "sources/databases/cursor.h"

// When no row is as high as a cursor's mark, the greatest rows may have been deleted, or the cursor
// may have gone back. Digests of those rows tell which.
namespace silt::sources::databases {

Json ReadTopRows(Client& client, const Origin& origin, const Cursor& cursor);

// Whether the table is empty, or its greatest cursor value is one from `before` and some row near
// it is as it was.
bool HasOnlyLostTopRows(const Json& before, Client& client, const Origin& origin,
                        const Cursor& cursor);

}  // namespace silt::sources::databases
