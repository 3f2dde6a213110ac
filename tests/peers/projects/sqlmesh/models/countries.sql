MODEL (
  name shop.countries,
  kind SEED (path '../seeds/countries.csv'),
  columns (code TEXT, dial INT, vat DOUBLE),
  grain code
);
