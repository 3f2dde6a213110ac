MODEL (name @{area}.orders, cron '@daily', audits (not_null(columns := (id)), at_most(column := amount)));
SELECT * FROM raw.orders
