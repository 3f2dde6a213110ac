AUDIT (name at_most, dialect duckdb, defaults (most = 100));
SELECT * FROM @this_model WHERE @column > @most;
